package rpc

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/reflect/protoreflect"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/auth"
	"trestle/server/internal/monitor"
)

// gate is what every call of the table service passes through.
type gate struct {
	router   *router.Router
	service  *service
	arrivals arrivals
	auth     *auth.Authenticator
	recorder *monitor.Recorder
}

// method is one of the table service's.
type method struct {
	grpc.MethodDesc
	fullName  string
	operation monitor.Operation
	request   protoreflect.MessageDescriptor
}

func methodOf(plain grpc.MethodDesc) *method {
	described := tablepb.File_tablepb_table_proto.Services().ByName("TableService").Methods().ByName(protoreflect.Name(plain.MethodName))
	return &method{plain, tableMethods + plain.MethodName, operations[plain.MethodName], described.Input()}
}

func (m *method) seen() monitor.Request {
	return monitor.Request{Protocol: monitor.GRPC, Operation: m.operation}
}

func (g *gate) open(ctx context.Context, info *tap.Info) (context.Context, error) {
	ctx, err := g.arrivals.open(ctx, info)
	if err != nil {
		err = g.finishUnread(&monitor.Request{Protocol: monitor.GRPC, Operation: monitor.Other}, err)
	}
	return ctx, err
}

func (g *gate) guard(m *method) grpc.MethodHandler {
	return func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		in, err := begin(ctx)
		if err != nil {
			return nil, err
		}
		defer in.end()
		request, err := g.arrivals.receive(ctx, in, receive)
		if err != nil {
			return nil, g.finishUnread(new(m.seen()), err)
		}
		return g.serve(ctx, m, request, g.traceOf(ctx), &in.ticket)
	}
}

// serve answers a request that has arrived, and releases its ticket. It decodes nothing until there is room for that.
func (g *gate) serve(ctx context.Context, m *method, request rawRequest, trace tracing.Headers, ticket *admission.Ticket) (reply *answer, _ error) {
	from, began := newCaller(m.seen()), time.Now()
	from.seen.Span = g.beginSpan(ctx, m, trace)
	limited := ctx
	if deadline, ok := ctx.Deadline(); !ok || deadline.Sub(began) > router.MaxTimeout {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, router.MaxTimeout)
		defer cancel()
	}
	var held hold
	err := catchPanic(&from.seen, func() (err error) {
		if held, err = g.admit(limited, m, from, request, ticket); err != nil {
			return err
		}
		response, err := m.Handler(g.service, from.seen.Context(held.room.Context(context.WithValue(limited, callerKey{}, from))), func(into any) error {
			if err := request.decode(into); err != nil {
				return err
			}
			return describe(&from.seen, into)
		}, nil)
		if err == nil && from.seen.Waited > 0 {
			err = g.confirmReader(limited, m, from)
		}
		if err == nil {
			reply, err = newAnswer(response, held)
		}
		return err
	})
	if ticket.Release(); err != nil {
		held.release()
	}
	from.seen.Duration = time.Since(began)
	describeSpan(from.seen.Span, m, err)
	return reply, g.finish(ctx, &from.seen, err)
}

func (g *gate) admit(ctx context.Context, m *method, from *caller, request rawRequest, ticket *admission.Ticket) (none hold, err error) {
	if from.seen.Table, err = request.table(m); err != nil {
		return none, err
	}
	if err := g.authenticate(ctx, from, m.fullName, from.seen.Table); err != nil {
		return none, err
	}
	from.seen.Account = from.account
	conn := connOf(ctx)
	conn.limited.Begin()
	defer conn.limited.End()
	if len(request) <= admission.SmallBody {
		ticket.Release()
	}
	// The SDK makes the other calls by itself, at moments that no seed could repeat.
	if m.operation != monitor.Other {
		if err := g.service.injector.Admit(ctx); err != nil {
			from.seen.NotAdmitted(err)
			return none, err
		}
	}
	room, err := g.router.Admit(from.seen.Traced(ctx), from.account, from.seen.Table, len(request))
	if ticket.Release(); err != nil {
		from.seen.NotAdmitted(err)
		return none, err
	}
	return newHold(room, conn), nil
}

// confirmReader follows a wait for changes, so that a credential gets none that were made after its end.
func (g *gate) confirmReader(ctx context.Context, m *method, from *caller) error {
	if err := g.authenticate(context.WithValue(ctx, openStreamKey{}, true), from, m.fullName, from.seen.Table); err != nil {
		from.seen.Account = ""
		return err
	}
	return from.Allow(auth.Query, auth.Table(from.seen.Table))
}

// catchPanic turns a panic into the failure of one call.
func catchPanic(seen *monitor.Request, handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			seen.Panic = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			err = errcode.New(errcode.InternalError, "The server failed unexpectedly; its log has the cause.")
		}
	}()
	return handle()
}
