# Where NVIDIA's toolkits and the Python tools go. Several build folders or checkouts can share one.
DOWNLOADS ?= build/downloads
VENV = $(DOWNLOADS)/venv

# For a target that installs packages first and builds afterwards. It uses every core unless make was given -j.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
