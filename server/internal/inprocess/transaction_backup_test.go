package inprocess

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/admin"
	"trestle/server/internal/backup"
	"trestle/test/must"
)

// backups serves the cluster's BackupService, and calls beforeRead before each try to read a range.
func (c *cluster) backups(beforeRead func()) *backup.Cluster {
	server, listener := grpc.NewServer(), bufconn.Listen(1<<20)
	clusterpb.RegisterBackupServiceServer(server, &admin.Backups{
		Admin: c.admin(),
		ReadRange: func(ctx context.Context, id string, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
			beforeRead()
			if n := c.node(id); n != nil {
				return n.ReadRange(ctx, req, send)
			}
			return errCut
		},
	})
	go func() { _ = server.Serve(listener) }()
	c.t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///backups", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	must.OK(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return &backup.Cluster{ID: "test", Nodes: []*grpc.ClientConn{conn}}
}

// backUp takes a backup, and restores it into a new bank. It calls meanwhile, on this goroutine, before each try to read a range.
func (b *bank) backUp(meanwhile func(read int)) *bank {
	t, ctx := b.t, b.t.Context()
	store, progress := must.Get(backup.OpenStore(t.TempDir(), "")), &backup.Progress{Notice: func(string) {}}
	reads, taken := make(chan chan struct{}), make(chan error, 1)
	source := b.backups(func() {
		proceed := make(chan struct{})
		select {
		case reads <- proceed:
			<-proceed
		case <-ctx.Done():
		}
	})
	go func() {
		taken <- must.ErrorOf(backup.Take(ctx, source, store, backup.TakeOptions{}, progress))
	}()
	for read := 0; taken != nil; read++ {
		select {
		case proceed := <-reads:
			func() {
				defer close(proceed)
				meanwhile(read)
			}()
		case err := <-taken:
			must.OK(t, err)
			taken = nil
		}
	}

	restored := &bank{cluster: newCluster(t, 1, 1, partition.Config{}), accounts: b.accounts}
	must.OK(t, restored.router.DeleteTable(ctx, account, tableName))
	saved := must.Get(backup.Open(ctx, store))
	must.OK(t, saved.Verify(ctx, progress))
	must.OK(t, must.ErrorOf(saved.Restore(ctx, restored.backups(func() {}), backup.RestoreOptions{MakeKey: func() []byte { return make([]byte, 64) }}, progress)))
	return restored
}

// contents has every entity of both tables.
func (b *bank) contents() (texts []string) {
	for _, table := range []string{tableName, otherTable} {
		texts = append(texts, spellAll(must.Get(b.router.Query(b.t.Context(), account, table, router.Query{})).Entities)...)
	}
	return texts
}

func TestABackupIsOneMomentThroughTransfersAndUpheavals(t *testing.T) {
	t.Parallel()
	together(t, upheavals, func(t *testing.T, u upheaval) {
		b, ctx := newBank(t, u.nodes), t.Context()
		var doomed, cleared []router.TableKey
		for id := 1; id <= 3; id++ {
			doomed, cleared = append(doomed, b.keyIn(tableName, id, "doomed")), append(cleared, b.keyIn(otherTable, id, "cleared"))
		}
		for _, key := range slices.Concat(doomed, cleared) {
			must.OK(t, b.put(ctx, key, add(7)))
		}
		b.commit(b.transfer(""))
		want := b.contents()
		change := func(round int) {
			b.commit(b.transfer(""))
			for id := 1; id <= 3; id++ {
				must.OK(t, b.put(ctx, b.keyIn(tableName, id, fmt.Sprint("late", round, "-")), add(1)))
			}
		}
		restored := b.backUp(func(read int) {
			if change(read); read > 0 {
				return
			}
			b.commit(transaction("", doomed, slices.Repeat([]entity.Op{{Kind: entity.Delete}}, len(doomed))...))
			u.do(b)
			for _, key := range cleared {
				must.OK(t, b.router.DeletePartition(ctx, account, key.Table, key.PartitionKey))
			}
			change(-1)
		})
		must.Equal(t, restored.contents(), want)
		for _, r := range b.status().Ranges[1:] {
			must.Equal(t, len(b.state(r.Range.Id).Holds), 0)
		}
		b.verify()
	})
}

func TestABackupHasAllOrNoneOfATransactionThatHoldsLocksAtItsMoment(t *testing.T) {
	t.Parallel()
	type trial struct {
		at   stop
		dies bool
	}
	together(t, map[string]trial{
		"aborted": {beforeCommit, true}, "committed later": {beforeCommit, false}, "committed": {afterCommit, true}, "half resolved": {stop{command: 5}, true},
	}, func(t *testing.T, c trial) {
		b := newBank(t, 1)
		s := b.stopped(b.transfer("token"), c.at)
		restored := b.backUp(func(int) {
			if c.dies {
				s.die()
			} else {
				must.OK(t, must.ErrorOf(s.finish()))
			}
		})
		must.Equal(t, restored.balances(), afterTransfers(c.at.transfers()))
	})
}

// fillLargePartition returns how many entities that is.
func (b *bank) fillLargePartition() int {
	const batches = 25
	for batch := range batches {
		ops := hundredRows("large")
		for i := range ops {
			ops[i].Entity.RowKey += fmt.Sprint("-", batch)
		}
		must.OK(b.t, b.write(b.t.Context(), ops...))
	}
	return 100 * batches
}

func TestABackupKeepsAPartitionThatIsTooLargeToDeleteInOneStep(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	entities := b.fillLargePartition()
	restored := b.backUp(func(int) { must.OK(t, b.router.DeletePartition(t.Context(), account, tableName, "large")) })
	must.Equal(t, restored.count(tableName, "PartitionKey eq 'large'"), entities)
}

func TestAMergedRangeHoldsNoPastThatHalfOfItHasLost(t *testing.T) {
	t.Parallel()
	for _, holder := range []uint64{1, 2} {
		b := newBank(t, 1)
		send := func(rangeID uint64, hold *clusterpb.HoldPast) *clusterpb.Outcome {
			req := &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: hold.Command()}}
			return must.Get(b.router.CallRange(t.Context(), rangeID, req)).GetOutcome()
		}
		at := send(holder, &clusterpb.HoldPast{Id: 1}).Timestamp
		must.OK(t, errcode.FromOutcome(send(holder, &clusterpb.HoldPast{Id: 1, At: at})))
		b.commit(b.transfer(""))
		b.merge(1, 2)
		wantCode(t, errcode.FromOutcome(send(1, &clusterpb.HoldPast{Id: 1, At: at})), errcode.MomentNotKept)
	}
}

func TestABackupHasNothingOfATableWhoseTruncationLostItsRouter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, partition.Config{})
	must.OK(t, c.write(t.Context(), entity.Op{Kind: entity.Insert, Entity: entity.Entity{PartitionKey: "p"}}))
	soft := &clusterpb.SoftDelete{Table: &clusterpb.TableName{Account: account, Name: tableName}, Earliest: 1, Latest: 1, Purge: true}
	// The fence comes just before the first moment that the backup tries.
	var fenced sync.Once
	c.setIntercept(func(req *clusterpb.CallRequest, send func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetHoldPast() != nil {
			fenced.Do(func() {
				started := must.Get(c.router.ChangeCatalog(t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_StartTruncation{StartTruncation: soft}}))
				if err := c.router.Configure(t.Context(), started.Table); err != nil {
					t.Error(err)
				}
			})
		}
		return send()
	})

	taken, err := backup.Take(t.Context(), c.backups(func() {}), must.Get(backup.OpenStore(t.TempDir(), "")), backup.TakeOptions{}, new(backup.Progress))
	must.OK(t, err)
	if len(taken.Tables) != 1 || taken.Tables[0].Entities != 0 {
		t.Errorf("the backup has %+v", taken.Tables)
	}
}
