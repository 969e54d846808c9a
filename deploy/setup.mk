# The demo needs no Python packages, and PyTorch is a large download.
SETUP_FOR ?= $(if $(filter-out setup all demo install deb,$(MAKECMDGOALS)),test,$(if $(word 2,$(MAKECMDGOALS)),build,test))

.PHONY: setup
setup:
	deploy/setup.sh $(SETUP_FOR) $(VENV)

ifneq ($(filter setup,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
