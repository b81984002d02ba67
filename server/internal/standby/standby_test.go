package standby

import (
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/router/audit"
	"trestle/server/internal/peers"
	"trestle/server/secret"
	"trestle/test/must"
)

func TestALinkCanOnlyFollowAndOnlyWithBothKeys(t *testing.T) {
	secrets, listener := must.Get(secret.Parse(secret.Generate())), must.Get(net.Listen("tcp", "127.0.0.1:0"))
	link, credential := NewLink("east", []string{listener.Addr().String()})
	catalog, trail := new(registry.Registry), audit.NewTrail(nil, slog.New(slog.DiscardHandler), nil)
	catalog.Update(&clusterpb.SyncResponse{Whole: true, Revision: 1, Changes: []*clusterpb.Change{put(link.Record())}})
	server := must.Get(peers.NewServer(peers.ServerConfig{Secrets: secrets, Node: "1", Cluster: func() string { return "east" }, Catalog: catalog, Trail: trail}))
	clusterpb.RegisterLinkServiceServer(server, clusterpb.UnimplementedLinkServiceServer{})
	clusterpb.RegisterAdminServiceServer(server, clusterpb.UnimplementedAdminServiceServer{})
	clusterpb.RegisterBackupServiceServer(server, clusterpb.UnimplementedBackupServiceServer{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	const served, denied, refused = codes.Unimplemented, codes.PermissionDenied, codes.Unavailable
	answers := func(conn *grpc.ClientConn) []codes.Code {
		defer conn.Close()
		ctx := peers.InCluster(t.Context(), "east")
		stream, err := clusterpb.NewBackupServiceClient(conn).ReadSpan(ctx, &clusterpb.ReadSpanRequest{})
		if err == nil {
			_, err = stream.Recv()
		}
		return []codes.Code{
			status.Code(must.ErrorOf(clusterpb.NewLinkServiceClient(conn).Greet(ctx, &clusterpb.GreetRequest{}))),
			status.Code(must.ErrorOf(clusterpb.NewAdminServiceClient(conn).Status(ctx, &clusterpb.StatusRequest{}))), status.Code(err),
		}
	}
	must.Equal(t, answers(must.Get(dial(credential)).conns[0]), []codes.Code{served, denied, denied})
	must.Equal(t, answers(must.Get(peers.Dial(secrets, listener.Addr().String()))), []codes.Code{denied, served, served})

	_, other := NewLink("east", nil)
	wrongStandby, wrongPrimary := proto.CloneOf(credential), proto.CloneOf(credential)
	wrongStandby.PrivateKey, wrongPrimary.PrimaryKey = other.PrivateKey, other.PrimaryKey
	for _, wrong := range []*clusterpb.LinkCredential{wrongStandby, wrongPrimary} {
		must.Equal(t, answers(must.Get(dial(wrong)).conns[0]), []codes.Code{refused, refused, refused})
	}
}

// randomJournal has moments of all sizes, a few of them too large for one step.
func randomJournal(random *rand.Rand) (changes []*clusterpb.JournalChange, sizes map[uint64]int) {
	value, sizes := make([]byte, 1<<20), make(map[uint64]int)
	for time := range int64(30) {
		moment := uint64(keys.WriteAt(1 + time))
		for range random.IntN(1 + random.IntN(20)) {
			change := &clusterpb.JournalChange{Moment: moment, Value: value[:random.IntN(len(value))]}
			changes, sizes[moment] = append(changes, change), sizes[moment]+sizeOf(change)
		}
	}
	return changes, sizes
}

func TestStepsAreBoundedAndCutOnlyAMomentThatIsTooLarge(t *testing.T) {
	for seed := range uint64(100) {
		changes, sizes := randomJournal(rand.New(rand.NewPCG(seed, 0)))
		var taken []*clusterpb.JournalChange
		cutter := &steps{take: func(step []*clusterpb.JournalChange) error {
			if moment := step[0].Moment; len(taken) > 0 && taken[len(taken)-1].Moment == moment && sizes[moment] <= maxMomentBytes {
				t.Errorf("seed %d: a moment of %d bytes is cut", seed, sizes[moment])
			}
			size := 0
			for _, change := range step[1:] {
				size += sizeOf(change)
			}
			if taken = append(taken, step...); size > maxMomentBytes+1<<20 {
				t.Errorf("seed %d: a step has %d bytes", seed, size)
			}
			return nil
		}}
		for _, change := range changes {
			must.OK(t, cutter.add(change))
		}
		must.Equal(t, slices.Equal(append(taken, cutter.held...), changes), true)
	}
}

func TestARunHasAllTheChangesUpToItsEndAndNoOthers(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		changes, _ := randomJournal(random)
		r := new(run)
		if seed%2 == 0 {
			r.schema, r.until = new(clusterpb.Schema), random.Int64N(30)
		}
		var spooled []*clusterpb.JournalChange
		for rest, whole := changes, false; !whole; {
			page := &clusterpb.ReadJournalResponse{Changes: rest[:min(len(rest), 1+random.IntN(8))], Through: 30}
			if rest = rest[len(page.Changes):]; len(rest) > 0 {
				page.Through = timeOf(rest[0]) - 1
			}
			var kept []*clusterpb.JournalChange
			if kept, r.end, whole = r.cut(page); len(kept) > 0 {
				spooled, r.pages = append(spooled, kept...), r.pages+1
			}
		}
		if !slices.Equal(spooled, upTo(changes, r.end)) || r.schema != nil && r.end != r.until || r.schema == nil && len(spooled) == 0 {
			t.Errorf("seed %d: the run ends at %d with %d changes, and the journal has %d by then", seed, r.end, len(spooled), len(upTo(changes, r.end)))
		}
	}
}

func TestALongRunSpreadsOverTheRanges(t *testing.T) {
	table := keys.TableOf((&session{Keeper: new(Keeper), site: &clusterpb.Site{SpoolId: 1}}).spool().table.Layout)
	for _, span := range keys.EvenSpans(8) {
		pages := 0
		for n := range uint32(400) {
			if span.Contains(table.Key(pagePosition(n))) {
				pages++
			}
		}
		if pages > 100 {
			t.Errorf("one range of 8 has %d pages of 400", pages)
		}
	}
}
