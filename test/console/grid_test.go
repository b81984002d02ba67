//go:build console

package console

import (
	"testing"

	"trestle/test/harness"
)

func TestGrid(t *testing.T) {
	dev := harness.StartDev(t, "--in-memory")
	fill(t, harness.Client(t, dev.Endpoint), "Readings", 310, "ok")
	drive(t, "grid.spec.js", dev.WaitForLog(`Its console is at (\S+)`)[1], "CONNECTION="+dev.ConnectionString())
}
