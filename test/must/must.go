// Package must has the helpers that all tests share. It imports nothing of Trestle's, so any package may use it.
package must

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const (
	// Timeout is how long any wait lasts before it fails the test. It allows for a very busy machine.
	Timeout = time.Minute
	// PollInterval is the pause between the checks of a wait.
	PollInterval = 5 * time.Millisecond
)

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Get returns the result of a call that can't fail unless the test is wrong, and panics if it does.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ErrorOf returns only the error of a call.
func ErrorOf[T any](_ T, err error) error { return err }

// Contain fails the test, without ending it, for each part that the text lacks.
func Contain(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.8000s", part, text)
		}
	}
}

// Equal fails the test, without ending it, if the two values differ.
func Equal[T any](t testing.TB, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// ReadFile returns the content of the file at a path, which may be given in parts.
func ReadFile(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	OK(t, err)
	return string(content)
}

// WriteFile writes a file that only its owner can read, and returns its path.
func WriteFile[T string | []byte](t testing.TB, path string, content T) string {
	t.Helper()
	OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// TempFile writes a file in a new temporary directory, and returns its path.
func TempFile(t testing.TB, content string) string {
	t.Helper()
	return WriteFile(t, filepath.Join(t.TempDir(), "file"), content)
}

// Await waits until done reports true.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() error {
		if !done() {
			return errors.New("it has not happened")
		}
		return nil
	})
}

// Eventually waits until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Timeout, what, err)
		}
		time.Sleep(PollInterval)
	}
}
