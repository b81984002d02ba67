package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
)

const finishWord = "finish"

// finishSignal is how "copy --follow" is told that the source's writers have stopped.
// It is not Ctrl-C or SIGTERM: whoever sends those hasn't stopped any writer, and must not be told of success.
type finishSignal struct {
	file  string
	typed atomic.Bool
}

func (s *finishSignal) given() bool {
	if s.typed.Load() {
		return true
	}
	_, err := os.Stat(s.file)
	return s.file != "" && err == nil
}

// instructions fails if there is no way to give the signal.
func (s *finishSignal) instructions() (string, error) {
	var ways []string
	if isTerminal(os.Stdin) {
		ways = append(ways, fmt.Sprintf("type %q", finishWord))
	}
	if s.file != "" {
		if _, err := os.Stat(s.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("--finish-file: %w", err)
		}
		ways = append(ways, "create the file "+s.file)
	}
	if len(ways) == 0 {
		return "", errors.New("there is no terminal on which to tell --follow to finish: give --finish-file")
	}
	return strings.Join(ways, " or "), nil
}

// listen reads the terminal from now on. It wants a word, since a stray Enter is easily typed in the hours that a copy may take.
func (s *finishSignal) listen(notice func(string)) {
	for lines := bufio.NewScanner(os.Stdin); isTerminal(os.Stdin) && lines.Scan(); {
		if strings.EqualFold(strings.TrimSpace(lines.Text()), finishWord) {
			s.typed.Store(true)
			return
		}
		notice(fmt.Sprintf("Type %q once the source's writers have stopped.", finishWord))
	}
}
