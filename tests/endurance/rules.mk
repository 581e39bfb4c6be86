# `make test` runs the short form of each test in this folder. These run the long forms, and print their figures.
ENDURANCE := $(patsubst tests/endurance/test_%.py,endure-%,$(wildcard tests/endurance/test_*.py))

.PHONY: endure $(ENDURANCE)

endure: $(ENDURANCE) ## Run the long endurance tests; or one, as endure-kills, -damage, -faults, -crowd or -mixture

$(ENDURANCE): endure-%: test-setup
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) system-programs
	$(Q)KCACHE_TEST_LONG=1 $(PYTEST) --numprocesses 0 --capture no tests/endurance/test_$*.py
