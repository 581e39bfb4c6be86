EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBRARY)
	$(call step,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $< -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lkcache -ldl

.PHONY: examples demo

examples: $(EXAMPLES) ## Build the examples

demo: ## Install what is missing, build, and show a miss, a hit and a refusal
	$(Q)scripts/install-packages build
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all examples
	$(Q)scripts/demo $(BUILD) $(DOWNLOADS)
