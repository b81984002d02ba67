package harness

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"trestle/test/must"
)

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// PeakMemory returns the most bytes that the process, which must be running, has had resident.
func (p *Process) PeakMemory() int {
	p.t.Helper()
	peak := p.peakMemory()
	if peak == 0 {
		p.t.Fatalf("%s has ended, so its memory is unknown", p.name)
	}
	return peak
}

func (p *Process) peakMemory() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid())) // The process may have ended.
	if match := peakResident.FindSubmatch(status); match != nil {
		return must.Get(strconv.Atoi(string(match[1]))) << 10
	}
	return 0
}

// Measure runs a command that must succeed, however long it takes, and returns that time and its peak memory in bytes.
func (s Shell) Measure(args ...string) (took time.Duration, peak int) {
	s.t.Helper()
	p := s.Start(args...)
	started := time.Now()
	peak = p.WaitMeasuring()
	return time.Since(started), peak
}

// WaitMeasuring waits for the process to succeed, however long that takes, and returns its peak memory in bytes.
// It polls for the peak, since what wait4 reports counts the parent's memory too.
func (p *Process) WaitMeasuring() (peak int) {
	p.t.Helper()
	for ; !p.Exited(); time.Sleep(must.PollInterval) {
		peak = max(peak, p.peakMemory())
	}
	if code := p.Wait(); code != 0 || peak == 0 {
		p.t.Fatalf("%q exited with %d, and was seen to use %d bytes", p.Cmd.Args[1:], code, peak)
	}
	return peak
}
