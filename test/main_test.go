// Package test drives real trestle processes with real SDKs.
package test

import (
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
