package clients

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestTheFirstProgramInGo(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	path := filepath.Join(t.TempDir(), "first.go")
	must.WriteFile(t, path, firstProgram(t, "go", "127.0.0.1:10002", harness.Address(dev.Port)))
	expectFirstOutput(t, func() *exec.Cmd { return exec.CommandContext(t.Context(), "go", "run", "-ldflags=-w", path) })
}

// firstProgram returns the README's program in a language, with its one mention of the server replaced.
func firstProgram(t *testing.T, language, usualServer, testServer string) string {
	t.Helper()
	program := readmeBlock(t, language)
	if count := strings.Count(program, usualServer); count != 1 {
		t.Fatalf("the README's %s program has %s %d times, want once", language, usualServer, count)
	}
	return strings.Replace(program, usualServer, testServer, 1)
}

// expectFirstOutput runs a program twice, since the second run finds its table already there.
func expectFirstOutput(t *testing.T, command func() *exec.Cmd) {
	t.Helper()
	for range 2 {
		must.Equal(t, harness.Output(t, command()), readmeBlock(t, "text"))
	}
}

func readmeBlock(t *testing.T, language string) string {
	t.Helper()
	return docBlock(t, "README.md", "A first program", language)
}

// docBlock returns the one block in a language that a section of a page has.
func docBlock(t *testing.T, page, heading, language string) string {
	t.Helper()
	_, section, _ := strings.Cut(strings.ReplaceAll(must.ReadFile(t, "../..", page), "\r\n", "\n"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)\n```"+language+"\n(.+?)```\n").FindAllStringSubmatch(section, -1)
	if len(blocks) != 1 {
		t.Fatalf("%q has %d %s blocks, want 1", heading, len(blocks), language)
	}
	return blocks[0][1]
}
