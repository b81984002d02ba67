package partition

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/grpc"

	"trestle/partition/internal/fixture"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// solo is a running node that is the only member of range 1, which has all the keys. Its clock moves when told to.
type solo struct {
	*Node
	t     *testing.T
	files *vfs.MemFS
	ticks atomic.Int64
	// afterClock, if set, is called once, when the clock has next been read.
	afterClock atomic.Pointer[func()]
}

var soloMember = &clusterpb.Member{Node: "solo", Replica: 1, Voter: true}

func startSolo(t *testing.T, cfg Config) *solo {
	s := &solo{t: t, files: vfs.NewCrashableMem()}
	s.ticks.Store(1000)
	cfg.ID, cfg.FS, cfg.Path, cfg.Logger = soloMember.Node, s.files, "/", slog.New(slog.DiscardHandler)
	cfg.Clock = func() time.Time {
		now := entity.Ticks(s.ticks.Load()).Time()
		runOnce(&s.afterClock)
		return now
	}
	cfg.Dial = func(string, Lane) (grpc.ClientConnInterface, error) {
		return nil, errors.New("there is no other node")
	}
	if cfg.CallLeader == nil {
		cfg.CallLeader = s.callLeader
	}
	cfg.CallNode = func(ctx context.Context, _ string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		return s.Call(ctx, req)
	}
	var err error
	s.Node, err = Open(cfg)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, s.Close()) })
	descriptor := &clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto(), Generation: 1, Members: []*clusterpb.Member{soloMember}}
	must.OK(t, s.Bootstrap(t.Context(), []*clusterpb.Record{{Kind: &clusterpb.Record_Range{Range: descriptor}}}, true))
	must.Await(s.t, "it leads", func() bool { return s.Leads(1) })
	return s
}

func (s *solo) callLeader(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	req.RangeId = rangeID
	resp, err := s.Call(ctx, req)
	if resp.GetRefusal() != 0 {
		return nil, errors.New(resp.Refusal.String())
	}
	return resp, err
}

func runOnce(hook *atomic.Pointer[func()]) {
	if run := hook.Swap(nil); run != nil {
		(*run)()
	}
}

func (s *solo) call(req *clusterpb.CallRequest) *clusterpb.CallResponse {
	s.t.Helper()
	req.RangeId = 1
	resp, err := s.Call(s.t.Context(), req)
	must.OK(s.t, err)
	return resp
}

func (s *solo) try(cmd *clusterpb.Command) clusterpb.Refusal {
	s.t.Helper()
	resp := s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd}})
	if failure := resp.GetOutcome().GetFailure(); failure != nil {
		s.t.Fatalf("%v failed: %v", cmd, failure)
	}
	return resp.Refusal
}

func (s *solo) run(commands ...*clusterpb.Command) {
	s.t.Helper()
	for _, cmd := range commands {
		if refusal := s.try(cmd); refusal != 0 {
			s.t.Fatalf("%v got %v", cmd, refusal)
		}
	}
}

func (s *solo) rangeState() *clusterpb.RangeState { return s.replica(1).State() }

func (s *solo) splitAt(partitionKey string) {
	s.t.Helper()
	split := &clusterpb.Split{Key: fixture.CutAt(partitionKey), ChildId: 2, Generation: s.rangeState().Range.Generation}
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_Split{Split: split}})
}

func configureNotes(settings *clusterpb.TableSettings) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_ConfigureTable{ConfigureTable: &clusterpb.ConfigureTable{Table: fixture.Layout(fixture.Notes), Settings: settings}}}
}

// expireNotes gives notes a time to live of 100 ticks.
func expireNotes() *clusterpb.Command {
	return configureNotes(&clusterpb.TableSettings{Version: 1, Expiry: &clusterpb.Expiry{Lifetime: 100}})
}

func (s *solo) getNote(partitionKey string) *clusterpb.CallResponse {
	return s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Get{Get: &clusterpb.GetRequest{TableId: fixture.Notes, Key: fixture.Key(fixture.Notes, partitionKey)}}})
}

func (s *solo) scanNotes() *clusterpb.CallResponse { return s.scanNotesFor("") }

func (s *solo) scanNotesFor(filter string) *clusterpb.CallResponse {
	all := keys.Spans{keys.AllPositions()}
	return s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Scan{Scan: &clusterpb.ScanRequest{
		Table: fixture.Layout(fixture.Notes), Keys: keys.TableOf(fixture.Layout(fixture.Notes)).KeySpans(all).Hull().Proto(), Positions: all.Proto(),
		Filter: filter, MaxRows: 100, MaxBytes: 1 << 20, MaxNanos: int64(time.Minute),
	}}})
}

// backUpNotes returns the tables and partitions that a backup of notes gives.
func (s *solo) backUpNotes() string {
	var found []string
	req := &clusterpb.ReadRangeRequest{RangeId: 1, Keys: keys.AllEntities().Proto(), Tables: []*clusterpb.TableLayout{fixture.Layout(fixture.Notes)}}
	must.OK(s.t, s.ReadRange(context.Background(), req, func(chunk *clusterpb.ReadRangeResponse) (err error) {
		for _, run := range chunk.Runs {
			err = errors.Join(err, entity.EachRow(run.Rows, func(row entity.Row) error {
				partitionKey, _, err := keys.SplitPosition(row.Position)
				found = append(found, fmt.Sprint(run.TableId, ":", partitionKey))
				return err
			}))
		}
		return err
	}))
	return strings.Join(found, " ")
}
