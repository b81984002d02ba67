package clock

import (
	"crypto/rand"
	"time"
)

// Uptime is how long the operating system has run. Setting the wall clock doesn't change it.
type Uptime struct {
	// Boot names this run of the system.
	Boot    string
	Elapsed time.Duration
}

var processID, processStart = rand.Text(), time.Now()

func processUptime() Uptime { return Uptime{processID, time.Since(processStart)} }
