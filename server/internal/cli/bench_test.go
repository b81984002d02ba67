package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"trestle/server/bench"
	"trestle/server/servertest"
)

func TestBench(t *testing.T) {
	t.Setenv("TRESTLE_CONNECTION_STRING", servertest.Start(t, 1).ConnectionString)
	run := func(args string) (*bytes.Buffer, error) {
		out, root := new(bytes.Buffer), newRootCommand("")
		root.SetArgs(strings.Fields("bench --warm-up 0 --clients 2 " + args))
		root.SetOut(out)
		root.SetErr(io.Discard)
		return out, root.ExecuteContext(t.Context())
	}

	out, err := run("--protocol grpc --workload page --entities 30 --duration 1s --rate 5 --json")
	var result bench.Result
	if err != nil || json.Unmarshal(out.Bytes(), &result) != nil || result.Entities != 30*result.Operations || result.Operations+result.Unsent != 5 {
		t.Errorf("got %v and %s, want 5 pages of 30 to be due", err, out)
	}
	// No operation fits in the time, so none of the targets can be met.
	if out, err = run("--targets --duration 1ns"); err == nil || !strings.Contains(err.Error(), "missed 3 of 3") || strings.Count(out.String(), " no\n") != 3 {
		t.Errorf("got %v and %s, want three missed targets", err, out)
	}
	for args, want := range map[string]string{"--targets --rate 5": "leave out --rate", "--protocol soap": "rest or grpc", "--workload x": "no workload"} {
		if _, err := run(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
