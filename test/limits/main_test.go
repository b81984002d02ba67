// Package limits checks that real nodes bound their memory, queues and connections.
// The heaviest tests have the build tag "faults", and run with "make test-faults".
package limits

import (
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
