package standby

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/server/internal/peers"
	"trestle/server/secret"
)

// errCopyAgain means that the primary's journal no longer has what the standby needs.
var errCopyAgain = errors.New("the primary no longer keeps the changes that the standby lacks, so that has to copy again")

// unreachableError says why each of the primary's nodes has failed.
type unreachableError struct{ causes []string }

func (e unreachableError) Error() string {
	return "cannot follow the primary through " + strings.Join(e.causes, "; nor through ")
}

// upstream is the standby's end of a link. It is for one goroutine.
type upstream struct {
	addresses []string
	conns     []*grpc.ClientConn
	// current is the node that last served a call.
	current int
}

func dial(credential *clusterpb.LinkCredential) (*upstream, error) {
	config, err := secret.End{Seed: credential.PrivateKey, Other: credential.PrimaryKey}.TLS()
	if err != nil {
		return nil, err
	}
	u := &upstream{addresses: credential.Addresses}
	for _, address := range u.addresses {
		conn, err := peers.DialLink(credential.Link, config, address)
		if err != nil {
			u.close()
			return nil, err
		}
		u.conns = append(u.conns, conn)
	}
	return u, nil
}

func (u *upstream) close() {
	for _, conn := range u.conns {
		_ = conn.Close() // It fails only if it is closed already.
	}
}

// try makes a call through one node after another, until one serves it. An error that is not a gRPC status ends it at once.
func (u *upstream) try(ctx context.Context, call func(context.Context, clusterpb.LinkServiceClient) error) error {
	causes := make([]string, len(u.conns))
	for range u.conns {
		u.current = u.choose(ctx, causes)
		err := call(ctx, clusterpb.NewLinkServiceClient(u.conns[u.current]))
		switch failure, isStatus := status.FromError(err); {
		case err == nil || !isStatus:
			return err
		case failure.Code() == codes.OutOfRange:
			return errCopyAgain
		default:
			causes[u.current] = fmt.Sprintf("%s: %s", u.addresses[u.current], peers.ExplainLink(err))
		}
	}
	return unreachableError{causes}
}

// choose returns a node that has yet to fail. It dials them all at once, and takes the first that answers, so that
// those which a firewall hides cost no time.
func (u *upstream) choose(ctx context.Context, causes []string) (node int) {
	for dialing := true; dialing; dialing = dialing && wait.Pause(ctx, 10*time.Millisecond) {
		dialing = false
		for i := range u.conns {
			candidate := (u.current + i) % len(u.conns)
			if causes[candidate] != "" {
				continue
			}
			switch node = candidate; u.conns[node].GetState() {
			case connectivity.Ready:
				return node
			case connectivity.Idle, connectivity.Connecting:
				u.conns[node].Connect()
				dialing = true
			default:
			}
		}
	}
	return node
}

// method is one of LinkServiceClient's.
type method[Request, Response any] func(clusterpb.LinkServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error)

// unary returns the call of a method, which leaves its result in resp.
func unary[Request, Response any](m method[Request, Response], req Request, resp *Response) func(context.Context, clusterpb.LinkServiceClient) error {
	return func(ctx context.Context, node clusterpb.LinkServiceClient) (err error) {
		ctx, cancel := context.WithTimeout(ctx, router.MaxTimeout)
		defer cancel()
		*resp, err = m(node, ctx, req)
		return err
	}
}
