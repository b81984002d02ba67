package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"trestle/server/internal/human"
)

const progressInterval = 250 * time.Millisecond

// progress keeps one line of a terminal's standard error up to date. Elsewhere it draws nothing.
type progress struct {
	out  io.Writer
	line func() string

	mu      sync.Mutex
	timer   *time.Timer
	width   int
	stopped bool
}

// startProgress calls line from another goroutine, until stop. The line should fit in 80 columns.
func startProgress(cmd *cobra.Command, line func() string) *progress {
	p := &progress{out: cmd.ErrOrStderr(), line: line}
	if isTerminal(p.out) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.timer = time.AfterFunc(progressInterval, p.draw)
	}
	return p
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && (isatty.IsTerminal(file.Fd()) || isatty.IsCygwinTerminal(file.Fd()))
}

func (p *progress) draw() {
	line := human.Safe(p.line())
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.width = max(p.width, utf8.RuneCountInString(line))
		fmt.Fprintf(p.out, "\r%-*s", p.width, line)
		p.timer.Reset(progressInterval)
	}
}

// notice prints a line that stays, on a terminal or not.
func (p *progress) notice(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, human.Safe(text))
}

// stop erases the line. It may be called more than once.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.erase()
}

func (p *progress) erase() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
		p.width = 0
	}
}
