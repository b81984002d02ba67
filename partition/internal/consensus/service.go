package consensus

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
)

// Host is the node that a Service delivers to.
type Host interface {
	// Group returns the running replica that a call is addressed to.
	Group(ctx context.Context, rangeID uint64, to *clusterpb.Member) (*Group, error)
	// InstallSnapshot replaces a replica's state with the pairs that next returns until io.EOF.
	// It returns the replica's term, and installs nothing if that is above the header's.
	InstallSnapshot(ctx context.Context, header *clusterpb.SnapshotRequest_Header, next func() ([]*Pair, error)) (uint64, error)
}

type service struct {
	clusterpb.UnimplementedRaftServiceServer
	host      Host
	transport *Transport
}

// Register serves the calls that other nodes' Transports make.
func Register(server grpc.ServiceRegistrar, host Host, transport *Transport) {
	clusterpb.RegisterRaftServiceServer(server, service{host: host, transport: transport})
}

func (s service) Exchange(stream clusterpb.RaftService_ExchangeServer) error {
	peer := s.transport.cfg.Lineage.meet("")
	send := func(replies []*clusterpb.RaftReply) error {
		return stream.Send(&clusterpb.ExchangeResponse{Replies: replies, Standing: s.transport.describeSelf(peer.outgoing())})
	}
	frame, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := peer.incoming(frame.Standing); err != nil {
		// From this the caller learns that it has been put back.
		return errors.Join(err, send(nil))
	}
	return multiplex.Serve(stream.Context(), multiplex.Stream[*clusterpb.RaftReply, *clusterpb.RaftCall]{
		Send: send,
		Recv: func() (calls []*clusterpb.RaftCall, err error) {
			if frame == nil {
				if frame, err = stream.Recv(); err == nil {
					err = peer.incoming(frame.Standing)
				}
			}
			calls, frame = frame.GetCalls(), nil
			return calls, err
		},
	}, s.answer)
}

func (s service) answer(ctx context.Context, call *clusterpb.RaftCall) (reply *clusterpb.RaftReply) {
	ctx, cancel := context.WithTimeout(ctx, entryTimeout)
	defer cancel()
	group, err := s.host.Group(ctx, call.RangeId, call.To)
	if err == nil {
		reply, err = group.receive(ctx, call)
	}
	if err != nil {
		reply = &clusterpb.RaftReply{Error: err.Error()}
	}
	reply.Id = call.Id
	return reply
}

func (s service) Snapshot(stream clusterpb.RaftService_SnapshotServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if first.GetHeader().GetState() == nil {
		return errors.New("the snapshot has no header")
	}
	whole := false
	term, err := s.host.InstallSnapshot(stream.Context(), first.Header, func() ([]*Pair, error) {
		if whole {
			return nil, io.EOF
		}
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		whole = chunk.GetLast()
		return chunk.GetPairs(), err
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&clusterpb.SnapshotResponse{Term: term})
}
