package clock

import (
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var bootID = sync.OnceValue(func() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return processID
	}
	return strings.TrimSpace(string(id))
})

// SystemUptime counts the time for which the machine has slept, which Go's monotonic clock does not.
func SystemUptime() Uptime {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return processUptime()
	}
	return Uptime{bootID(), time.Duration(now.Nano())}
}
