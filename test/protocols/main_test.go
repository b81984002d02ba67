// Package protocols checks that REST and gRPC show the same data, through Azure's Go SDK and Trestle's.
package protocols

import (
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
