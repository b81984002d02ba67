package cli

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

func writeToOutput(cmd *cobra.Command, format transfer.Format, entities transfer.Entities) (int, error) {
	out := cmd.OutOrStdout()
	if !isTerminal(out) {
		return writeCounted(cmd, out, format, entities, "")
	}
	// A line of progress would be mixed into the data.
	written := 0
	err := transfer.Write(&terminalWriter{out: out}, format, counting(entities, func() { written++ }), "")
	return written, err
}

// safeOutput returns standard output, for text that may have any characters.
func safeOutput(cmd *cobra.Command) io.Writer {
	if out := cmd.OutOrStdout(); isTerminal(out) {
		return &terminalWriter{out: out}
	}
	return cmd.OutOrStdout()
}

// terminalWriter escapes, as JSON does, the characters that a terminal might obey.
type terminalWriter struct {
	out io.Writer
	// pending is the start of a character that the next write will finish.
	pending []byte
}

func (w *terminalWriter) Write(data []byte) (int, error) {
	var safe []byte
	for w.pending = append(w.pending, data...); utf8.FullRune(w.pending); {
		r, size := utf8.DecodeRune(w.pending)
		if w.pending = w.pending[size:]; r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := w.out.Write(safe)
	return len(data), err
}

func writeCounted(cmd *cobra.Command, out io.Writer, format transfer.Format, entities transfer.Entities, tempDir string) (int, error) {
	var written atomic.Int64
	p := startProgress(cmd, func() string { return "Read " + human.Entities(written.Load()) })
	defer p.stop()
	err := transfer.Write(out, format, counting(entities, func() { written.Add(1) }), tempDir)
	if err != nil && cmd.Context().Err() != nil {
		err = errors.New("interrupted")
	}
	return int(written.Load()), err
}

func counting(entities transfer.Entities, count func()) transfer.Entities {
	return func(yield func(client.Entity, error) bool) {
		for e, err := range entities {
			if count(); !yield(e, err) {
				return
			}
		}
	}
}
