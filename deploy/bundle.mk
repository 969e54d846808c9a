# `make bundle` leaves a folder that runs as it is on any Linux with this glibc or a newer one.
.PHONY: bundle
bundle: all python
	deploy/bundle.sh $(BUILD) $(BUILD)/bundle
