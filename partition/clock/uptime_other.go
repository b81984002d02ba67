//go:build !linux && !darwin

package clock

// SystemUptime knows only of this process, so each restart passes for a reboot.
func SystemUptime() Uptime { return processUptime() }
