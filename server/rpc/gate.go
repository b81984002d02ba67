package rpc

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"

	"trestle/partition/errcode"
	"trestle/router"
	"trestle/server/auth"
	"trestle/server/monitor"
)

// gate is what every call of the table service passes through.
type gate struct {
	router   *router.Router
	arrivals *arrivals
	auth     *auth.Authenticator
	recorder *monitor.Recorder
}

func (g *gate) guard(method grpc.MethodDesc) grpc.MethodHandler {
	operation := operations[method.MethodName]
	return func(service any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		from := &caller{seen: monitor.Request{Protocol: monitor.GRPC, Operation: operation}}
		var request rawRequest
		arrival, err := g.arrivals.await(ctx, receive, &request)
		if err != nil {
			return nil, g.finishUnread(&from.seen, err)
		}
		defer arrival.Release()
		admit := func(ctx context.Context, decoded any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			describe(&from.seen, decoded)
			if err := g.authenticate(ctx, from, info.FullMethod, from.seen.Table); err != nil {
				return nil, err
			}
			from.seen.Account = from.account
			arrival.Release()
			ticket, err := g.router.Admit(ctx, from.account, int64(len(request)))
			if err != nil {
				from.seen.NotAdmitted(err)
				return nil, err
			}
			defer ticket.Release()
			return next(context.WithValue(ctx, callerKey{}, from), decoded)
		}

		began := time.Now()
		limited, cancel := context.WithDeadline(ctx, began.Add(router.MaxTimeout))
		defer cancel()
		reply, err := surviving(&from.seen, func() (any, error) { return method.Handler(service, limited, request.decode, admit) })
		from.seen.Duration = time.Since(began)
		return reply, g.finish(ctx, &from.seen, err)
	}
}

// surviving turns a panic into the failure of one call.
func surviving(seen *monitor.Request, handle func() (any, error)) (_ any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			seen.Panic = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			err = errcode.New(errcode.InternalError, "The server failed unexpectedly; its log has the cause.")
		}
	}()
	return handle()
}
