# A job that calls libkcache as the tests tell it to.
TEST_PROGRAMS += $(BUILD)/tests/job
$(BUILD)/tests/job: $(call objects,tests/programs) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lkcache -ldl \
	    $(call pkg,--libs,jansson)
