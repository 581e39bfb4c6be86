BENCH_TOOLKIT ?= $(DOWNLOADS)/nvrtc-12.9

$(BUILD)/tests/bench: $(call objects,tests/bench) $(COMMON) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o %.a,$^) -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lkcache \
	    $(COMMON_LIBS)

# Built with the tests, so that it cannot rot.
TEST_PROGRAMS += $(BUILD)/tests/bench

.PHONY: bench
bench: test-setup ## Measure hits, misses and memory, and fail if one is over its limit
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/bench
	$(Q)scripts/with-daemon $(BUILD) --no-discover --toolkit $(BENCH_TOOLKIT) -- \
	    $(BUILD)/tests/bench $(BENCH_TOOLKIT) $(ROWS)
