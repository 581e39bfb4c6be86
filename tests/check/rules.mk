# A job that calls kcache_check().
TEST_PROGRAMS += $(BUILD)/tests/checker
$(BUILD)/tests/checker: $(call objects,tests/check) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lkcache \
	    $(call pkg,--libs,jansson)
