package inprocess

import (
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/test/must"
)

// identified returns the routing of a write with an id, to the first range.
func (c *cluster) identified() *tablepb.Routing {
	table := must.Get(c.router.Table(c.t.Context(), account, tableName))
	return &tablepb.Routing{TableId: table.Layout.Id, RangeId: 1, Index: c.locate(c.leader(1), 1).Index, WriteId: make([]byte, tablepb.WriteIDBytes)}
}

func (c *cluster) insertVia(known *tablepb.Routing) (misrouted bool, err error) {
	via := &router.Routing{Known: known}
	_, err = c.router.WriteVia(c.t.Context(), account, tableName, []entity.Op{op(entity.Insert, "p", "r", 1)}, via)
	return via.Misrouted, err
}

func TestAClusterOfVersion3TakesNoWriteWithAClientsID(t *testing.T) {
	t.Parallel()
	c := newClusterOfVersion(t, clusterpb.ThirdVersion, 1, 1, partition.Config{})
	known := c.identified()
	if misrouted, err := c.insertVia(known); !misrouted || err != nil {
		t.Errorf("misrouted is %v, with %v", misrouted, err)
	}
	known.InDoubt = true
	if misrouted, err := c.insertVia(known); misrouted || !errcode.Is(err, errcode.OperationTimedOut) {
		t.Errorf("in doubt, misrouted is %v, with %v", misrouted, err)
	}
}

func TestALeaderThatMayHaveBeenReplacedDoesNotJudgeABase(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	old := c.leader(1)
	c.isolate(old, true)
	cmd := &clusterpb.Command{RequestId: []byte("id"), BaseIndex: 1 << 40, Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}}
	resp, err := c.Call(t.Context(), old, &clusterpb.CallRequest{RangeId: 1, InDoubt: true, Kind: &clusterpb.CallRequest_Command{Command: cmd}})
	must.OK(t, err)
	must.Equal(t, resp.Refusal, clusterpb.Refusal_REFUSAL_NOT_LEADER)
}

func TestAWriteWithAnIDIsAppliedOnceAndIsMisroutedOnlyIfThatIsCertain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	known := c.identified()
	for _, known.InDoubt = range []bool{false, true} {
		if misrouted, err := c.insertVia(known); misrouted || err != nil {
			t.Errorf("misrouted is %v, with %v", misrouted, err)
		}
	}
	for name, spoil := range map[string]func(*tablepb.Routing){
		"a base from the future": func(r *tablepb.Routing) { r.Index = 1 << 40 },
		"another table":          func(r *tablepb.Routing) { r.TableId++ },
		"an unknown range":       func(r *tablepb.Routing) { r.RangeId = 99 },
	} {
		for _, inDoubt := range []bool{false, true} {
			known := c.identified()
			known.InDoubt = inDoubt
			spoil(known)
			if misrouted, err := c.insertVia(known); misrouted == inDoubt || errcode.Is(err, errcode.OperationTimedOut) != inDoubt {
				t.Errorf("%s: in doubt is %v and misrouted is %v, with %v", name, inDoubt, misrouted, err)
			}
		}
	}
}
