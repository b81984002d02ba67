package peers

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/router/admission"
)

func get(table uint64) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Get{Get: &clusterpb.GetRequest{TableId: table}}}
}

// Each entity of a table is as many bytes as its id.
func readEntity(_ context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	return &clusterpb.CallResponse{Kind: &clusterpb.CallResponse_Get{Get: &clusterpb.GetResponse{Value: make([]byte, req.GetGet().GetTableId())}}}, nil
}

func TestUnsentRepliesAreBoundedAndHoldUpNoOtherWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &rangeService{replicas: readEntity, pool: admission.NewPool(admission.Budget(0).Forwarded())}
		rooms, refusals := make([]admission.Ticket, 20), make(chan clusterpb.Refusal, 20)
		for i := range rooms {
			go func() {
				resp, _ := s.serve(t.Context(), get(1<<20), &rooms[i])
				refusals <- resp.Refusal
			}()
		}
		if synctest.Wait(); len(refusals) != 7 {
			t.Fatalf("%d replies of 1 MiB were made, want 7", len(refusals))
		}
		start := time.Now()
		for _, other := range []*clusterpb.CallRequest{get(1000), {Kind: &clusterpb.CallRequest_Locate{}}} {
			if resp, err := s.Call(t.Context(), other); err != nil || resp.Refusal != 0 || time.Since(start) > 0 {
				t.Errorf("%v got %v, %v after %v", other, resp.GetRefusal(), err, time.Since(start))
			}
		}
		busy := 0
		for range rooms {
			if <-refusals == clusterpb.Refusal_REFUSAL_BUSY {
				busy++
			}
		}
		for i := range rooms {
			rooms[i].Release()
		}
		if busy != 13 || s.pool.Used() != 0 {
			t.Errorf("%d were told that the node is busy, and %v of the room is lost", busy, s.pool.Used())
		}
	})
}

func TestAChunkWaitsForRoomOnlyOnceItProvesLarge(t *testing.T) {
	const asked, assured = 16 << 20, 4 << 20
	for stored, want := range map[int][]int{2000: {2000}, 50 << 20: {256 << 10, assured}} {
		synctest.Test(t, func(t *testing.T) {
			var read []int
			s := &rangeService{pool: admission.NewPool(admission.Budget(0).Forwarded())}
			s.replicas = func(_ context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
				size := min(stored, int(req.GetScan().MaxBytes))
				read = append(read, size)
				chunk := &clusterpb.ScanResponse{Rows: []*clusterpb.ScanResponse_Row{{Value: make([]byte, size)}}, Next: []byte("next")}
				return &clusterpb.CallResponse{Kind: &clusterpb.CallResponse_Scan{Scan: chunk}}, nil
			}
			hog, _ := s.pool.Admit(t.Context(), admission.Claim{Amount: 1})
			hog.Set(s.pool.Capacity() / 2)
			time.AfterFunc(time.Second, hog.Release)
			scan := &clusterpb.ScanRequest{Table: &clusterpb.TableLayout{Id: 1}, MaxRows: 1000, MaxBytes: asked}
			start := time.Now()
			_, err := s.Call(t.Context(), &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Scan{Scan: scan}})
			if waited := time.Since(start) > 0; err != nil || !slices.Equal(read, want) || waited != (len(want) > 1) {
				t.Errorf("of %d bytes it read %v after %v, want %v: %v", stored, read, time.Since(start), want, err)
			}
		})
	}
}
