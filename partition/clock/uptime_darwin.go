package clock

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var bootID = sync.OnceValue(func() string {
	id, err := unix.Sysctl("kern.bootsessionuuid")
	if err != nil {
		return processID
	}
	return id
})

// SystemUptime counts the time for which the machine has slept, which Go's monotonic clock does not.
func SystemUptime() Uptime {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return processUptime()
	}
	return Uptime{bootID(), time.Duration(now.Nano())}
}
