// Package failover kills and restarts the nodes of real clusters, and checks what their clients see.
package failover

import (
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
