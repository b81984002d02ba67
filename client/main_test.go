package client_test

import (
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// connectionString leads to a real node. With "make run" it would be "UseDevelopmentStorage=true".
//
// The node is another process, since "go mod tidy" would download all that it imports for every user of the SDK.
func connectionString() string { return harness.SharedDev() }

func check(err error) {
	if err != nil {
		panic(err)
	}
}
