package console

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/auth"
	"trestle/server/internal/monitor"
)

const (
	// The largest entity fits, however much of it JSON has to escape.
	maxBodyBytes   = 4 << 20
	maxSignInBytes = 4 << 10
	// A client has this long to send its request, and again to take the answer.
	clientTimeout = time.Minute
	// A call names its table in its body, so all of an account's calls wait in one queue. No table has this name.
	consoleGroup = "/console"
)

// These are the console's own codes.
const (
	connectionNotPrivate errcode.Code = "ConnectionNotPrivate"
	unsupportedMediaType errcode.Code = "UnsupportedMediaType"
)

// statuses lists the codes whose status is not 400.
var statuses = map[errcode.Code]int{
	errcode.AuthenticationFailed:            http.StatusUnauthorized,
	errcode.InvalidAuthenticationInfo:       http.StatusUnauthorized,
	errcode.AuthorizationFailure:            http.StatusForbidden,
	errcode.AuthorizationPermissionMismatch: http.StatusForbidden,
	errcode.TableProtected:                  http.StatusForbidden,
	connectionNotPrivate:                    http.StatusForbidden,
	errcode.ResourceNotFound:                http.StatusNotFound,
	errcode.TableNotFound:                   http.StatusNotFound,
	errcode.UpdateConditionNotSatisfied:     http.StatusPreconditionFailed,
	errcode.RequestBodyTooLarge:             http.StatusRequestEntityTooLarge,
	unsupportedMediaType:                    http.StatusUnsupportedMediaType,
	errcode.InternalError:                   http.StatusInternalServerError,
	errcode.OperationTimedOut:               http.StatusInternalServerError,
	errcode.ServerBusy:                      http.StatusServiceUnavailable,
}

// exchange is one call from the page.
type exchange struct {
	*http.Request
	writer http.ResponseWriter
	// begun is set once some of the answer has been written.
	begun bool
	// release is called once the answer has been sent.
	release []func()
	// room is the request's memory reservation in the router, if it has one.
	room *router.Room
	// watch is set while an answer that holds reserved memory is being sent.
	watch *admission.Watch
}

type failureView struct {
	Code    errcode.Code `json:"code"`
	Message string       `json:"message"`
	Field   field        `json:"field,omitzero"`
}

// field is the part of an entity that a failure is about, which the page marks.
type field struct {
	// Part is partitionKey or rowKey, or the name or value of Property.
	Part     string `json:"part"`
	Property string `json:"property"`
}

type fieldError struct {
	error
	field field
}

func (e fieldError) Unwrap() error { return e.error }

// download is an answer that is a file, not JSON.
type download func(io.Writer) error

func (c *console) call(serve func(*exchange) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{Request: r, writer: w}
		defer func() {
			x.room.Release()
			for _, release := range x.release {
				release()
			}
		}()
		x.limitTime((*http.ResponseController).SetReadDeadline)
		switch {
		case r.Header.Get("Content-Type") != "application/json":
			// Another site's form can't send this type, even from a browser that would not name its origin.
			x.answer(nil, errcode.New(unsupportedMediaType, "The request must be application/json."))
		case !c.isPrivate(r):
			x.answer(nil, errcode.New(connectionNotPrivate, "The console needs HTTPS, or a connection from the node's own machine."))
		default:
			x.answer(serve(x))
		}
	})
}

func (x *exchange) limitTime(set func(*http.ResponseController, time.Time) error) {
	_ = set(http.NewResponseController(x.writer), time.Now().Add(clientTimeout)) // If it fails, the connection has.
}

func (x *exchange) answer(result any, err error) {
	x.limitTime((*http.ResponseController).SetWriteDeadline)
	if x.room != nil {
		control := http.NewResponseController(x.writer)
		x.watch = x.room.Watch(func() { _ = control.SetWriteDeadline(time.Now()) }) // If it fails, the connection has.
		defer x.watch.Stop()
	}
	if write, isFile := result.(download); isFile && err == nil {
		x.writer.Header().Set("Content-Type", "application/octet-stream")
		err = write(x)
	} else if err == nil {
		// The JSON may be many times the request's memory reservation, so it is streamed.
		x.writer.Header().Set("Content-Type", "application/json")
		err = json.MarshalWrite(x, result)
	}
	if err == nil {
		return
	}
	if x.begun {
		panic(http.ErrAbortHandler) // Half an answer must not look like a whole one.
	}
	failure := errcode.From(err)
	about, _ := errors.AsType[fieldError](err)
	x.writer.Header().Set("Content-Type", "application/json")
	x.writer.WriteHeader(cmp.Or(statuses[failure.Code], http.StatusBadRequest))
	_ = json.MarshalWrite(x, failureView{failure.Code, strings.ToValidUTF8(failure.Message, "?"), about.field}) // The client has gone.
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.begun = true; x.watch != nil {
		x.watch.Moved(len(p))
	}
	return x.writer.Write(p)
}

// checkLength returns the most that the body may hold.
func (x *exchange) checkLength(limit int64) (int64, error) {
	switch {
	case x.ContentLength > limit:
		return 0, errcode.New(errcode.RequestBodyTooLarge, "The request has %d bytes; the limit is %d.", x.ContentLength, limit)
	case x.ContentLength < 0:
		return limit, nil
	}
	return x.ContentLength, nil
}

func (x *exchange) decode(into any, limit int64) error {
	err := json.UnmarshalRead(http.MaxBytesReader(x.writer, x.Body, limit), into, json.RejectUnknownMembers(true))
	if worded, is := errors.AsType[*errcode.Error](err); is {
		return worded
	} else if err != nil {
		return errcode.New(errcode.InvalidInput, "The request cannot be read: %.200v.", err)
	}
	return nil
}

func (c *console) forOperator(serve func(context.Context) any) http.Handler {
	return forOperatorWith(c, func(ctx context.Context, _ struct{}) (any, error) { return serve(ctx), nil })
}

// forOperatorWith is forOperator for a call that has arguments.
func forOperatorWith[Args any](c *console, serve func(context.Context, Args) (any, error)) http.Handler {
	return c.call(func(x *exchange) (any, error) {
		v, err := c.viewerOf(x, "")
		if err != nil {
			return nil, c.refuse(x, v, err)
		}
		if err := v.grant.Allow(auth.ViewCluster, auth.Target{}); err != nil {
			_ = c.refuse(x, v, err)
			return nil, errcode.New(errcode.AuthorizationFailure, `This needs an operator's token, from "trestle cluster token".`)
		}
		var args Args
		if err := x.decode(&args, maxAdminBytes); err != nil {
			return nil, err
		}
		return serve(x.Context(), args)
	})
}

// request is a call about an account's data, from someone who may make it.
type request struct {
	*exchange
	account string
	// key is the one that the viewer signed in with, and nil after a bearer token.
	key  []byte
	seen monitor.Request
}

// identify finds what the viewer may do now.
func (c *console) identify(r *request) (err error) {
	r.seen.Account = ""
	if r.key, r.seen.Grant, err = c.grantFor(r.exchange, r.account); err == nil {
		r.seen.Account = r.account
	}
	return err
}

// inTable is the part of a call's arguments that names a table.
type inTable struct {
	Table string `json:"table"`
}

func (t inTable) tableName() string { return t.Table }

// forAccount does what the other front ends do: it checks who asks, has the router admit the request, and records it.
func forAccount[Args interface{ tableName() string }](c *console, operation monitor.Operation, action auth.Action, serve func(context.Context, *request, Args) (any, error)) http.Handler {
	return c.call(func(x *exchange) (_ any, err error) {
		r := &request{exchange: x, account: x.PathValue("account")}
		r.seen = monitor.Request{Protocol: monitor.Console, Operation: operation, ID: uuid.NewString(), Claimed: r.account, Address: c.addressOf(x)}
		defer func(began time.Time) {
			if r.seen.Duration = time.Since(began); err != nil {
				r.seen.Failure, r.seen.Abandoned = errcode.From(err), errors.Is(x.Context().Err(), context.Canceled)
			}
			c.Recorder.Record(&r.seen)
		}(time.Now())
		ctx, cancel := context.WithTimeout(x.Context(), router.MaxTimeout)
		defer cancel()
		if err := c.identify(r); err != nil {
			return nil, err
		}
		size, err := x.checkLength(maxBodyBytes)
		if err != nil {
			return nil, err
		}
		if x.room, err = c.Router.Admit(ctx, r.account, consoleGroup, int(size)); err != nil {
			r.seen.NotAdmitted(err)
			return nil, err
		}
		var args Args
		if err := x.decode(&args, size); err != nil {
			return nil, err
		}
		// A client can hold its body back, and must not outlast its credential that way.
		r.seen.Table = args.tableName()
		if err := c.authorize(r, action); err != nil {
			return nil, err
		}
		answer, err := serve(r.seen.Context(x.room.Context(ctx)), r, args)
		// Nor may a reader that has waited get changes that were made after its credential's end.
		if err == nil && r.seen.Waited > 0 {
			err = c.authorize(r, action)
		}
		return answer, err
	})
}

// authorize checks that the viewer may now do something to the request's table.
func (c *console) authorize(r *request, action auth.Action) error {
	if err := c.identify(r); err != nil {
		return err
	}
	return r.seen.Grant.Allow(action, auth.Table(r.seen.Table))
}
