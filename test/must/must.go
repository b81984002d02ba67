// Package must has the helpers that all tests share. It imports nothing of Trestle's, so any package may use it.
package must

import (
	"testing"
	"time"
)

const (
	// Timeout is how long any wait lasts before it fails the test. It allows for a very busy machine.
	Timeout = time.Minute

	pollInterval = 5 * time.Millisecond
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

// Eventually waits until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Timeout, what, err)
		}
		time.Sleep(pollInterval)
	}
}
