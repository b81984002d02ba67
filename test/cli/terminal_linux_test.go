package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"trestle/client"
	"trestle/test/must"
)

// terminal is the far side of a pseudo-terminal.
type terminal struct {
	t            *testing.T
	keyboard, in *os.File
	screen       string
}

func openTerminal(t *testing.T) *terminal {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must.OK(t, err)
	must.OK(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must.OK(t, err)
	in, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must.OK(t, err)
	term := &terminal{t: t, keyboard: os.NewFile(uintptr(fd), "ptmx"), in: in}
	t.Cleanup(func() { _, _ = term.keyboard.Close(), in.Close() })
	return term
}

// await reads the screen up to some text, and returns what came before it.
func (term *terminal) await(text string) (before string) {
	term.t.Helper()
	must.OK(term.t, term.keyboard.SetReadDeadline(time.Now().Add(must.Timeout)))
	for buffer := make([]byte, 4096); !strings.Contains(term.screen, text); {
		n, err := term.keyboard.Read(buffer)
		if term.screen += string(buffer[:n]); err != nil {
			term.t.Fatalf("waited for %q, and saw %q: %v", text, term.screen, err)
		}
	}
	before, term.screen, _ = strings.Cut(term.screen, text)
	return before
}

// run starts a command on the terminal, and returns a function that waits for its success or failure.
func (term *terminal) run(u dataUser, stdin *os.File, args ...string) func() error {
	cmd := u.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, term.in, term.in
	must.OK(term.t, cmd.Start())
	term.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd.Wait
}

func TestDataCommandsOnATerminal(t *testing.T) {
	t.Parallel()
	u, c := newDataUser(t)
	term := openTerminal(t)

	// The import waits for the rest of its input, so it has time to show progress.
	from, to, err := os.Pipe()
	must.OK(t, err)
	defer from.Close()
	wait := term.run(u, from, "import", "Notes", "-", "--format", "csv")
	fmt.Fprint(to, "PartitionKey,RowKey,Text\np,r,\x1b[2J\u009bé\n")
	term.await("\rChecked ")
	must.OK(t, to.Close())
	term.await("Imported 1 entity")
	must.OK(t, wait())

	for _, flags := range [][]string{{"-o", "csv"}, {"-o", "jsonl"}, {"-o", "jsonl", "--group-by", "Text"}} {
		wait = term.run(u, term.in, append([]string{"query", "Notes"}, flags...)...)
		term.await(`\u001b[2J\u009bé`)
		must.OK(t, wait())
	}

	for _, answer := range []string{"", "y"} {
		wait = term.run(u, term.in, "table", "delete", "Notes")
		must.Contain(t, term.await("[y/N]"), "Delete the table Notes", "devstoreaccount1 at http://")
		fmt.Fprintln(term.keyboard, answer)
		succeeded := wait() == nil
		left, err := c.ListTablesPage(t.Context(), client.TableQuery{})
		if must.OK(t, err); succeeded != (answer == "y") || succeeded != (len(left.Names) == 0) {
			t.Errorf("the answer %q gave success %v, and left %q", answer, succeeded, left.Names)
		}
	}
}

func TestExpiryIsSetOnlyAfterAYes(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	term := openTerminal(t)
	u.piped("PartitionKey,RowKey,Until\np,r,2001-01-01\n", 0, "import", "Offers", "-", "--format", "csv")
	for _, step := range []struct{ answer, left string }{{"n", "1"}, {"y", "0"}} {
		wait := term.run(u, term.in, "table", "set", "Offers", "--expire-by", "Until")
		must.Contain(t, term.await("[y/N]"), "would expire 1 entity now", "expire at the time in Until, in devstoreaccount1")
		fmt.Fprintln(term.keyboard, step.answer)
		if err := wait(); (err == nil) != (step.answer == "y") {
			t.Errorf("the answer %q gave %v", step.answer, err)
		}
		u.prints(step.left, "query", "Offers", "--count")
	}
}
