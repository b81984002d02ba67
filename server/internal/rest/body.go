package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/settings"
)

const (
	// The first firstBytes of a body are read before any memory is reserved, so an idle client holds none.
	firstBytes = 8 << 10
	// Each later piece must come within pieceTimeout.
	pieceBytes   = 64 << 10
	pieceTimeout = 10 * time.Second
	// Memory stays reserved this long for the rest of a body. After that, the body is charged as it arrives.
	reservationTime = time.Second
)

// admit reads a request's body, and waits until the node has the memory that the request needs.
func (c *call) admit(req *request) (err error) {
	var upload admission.Ticket
	defer upload.Release()
	if req.body, err = c.readBody(req.Table, &upload); err != nil {
		return err
	}
	if len(req.body) <= admission.SmallBody {
		upload.Release()
	}
	table := req.Table
	if req.Kind == odata.Batch {
		table = c.firstTable(req.body)
	}
	if err = c.Injector.Admit(c.ctx); err == nil {
		c.room, err = c.router.Admit(c.seen.Traced(c.ctx), c.account, table, len(c.http.RequestURI)+len(req.body))
	}
	if err != nil {
		c.seen.NotAdmitted(err)
	}
	return err
}

func (c *call) readBody(table string, upload *admission.Ticket) (body []byte, err error) {
	limit := maxBodyBytes
	if c.speaksXML {
		limit = settings.MaxBytes
	}
	if c.http.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	most := limit
	if c.http.ContentLength >= 0 {
		most = int(c.http.ContentLength)
	}
	if !c.bodyRead {
		// The spare byte lets the read see the end of the body, or that it is too long.
		start := time.Now()
		body, err = c.readPiece(make([]byte, 0, min(most, firstBytes)+1))
		c.extendDeadline(time.Since(start))
		if err != nil {
			return nil, err
		}
	}
	if !c.bodyRead {
		claim := admission.Claim{Owner: c.account, Group: router.GroupOf(table), Amount: int64(most)}
		if most <= admission.SmallBody {
			claim.Group += "/small" // Small bodies never wait for the router while they hold their reservation.
		}
		if *upload, err = c.router.Uploads().Admit(c.seen.Traced(c.ctx), claim); err != nil {
			return nil, err
		}
		start := time.Now()
		body, err = c.readRest(body, most, &reservation{pool: c.router.Uploads(), ticket: upload, used: len(body)})
		c.extendDeadline(time.Since(start))
		if err != nil {
			return nil, err
		}
	}
	if len(body) > limit {
		return nil, bodyTooLarge(limit)
	}
	return body, nil
}

func bodyTooLarge(limit int) error {
	return errcode.New(errcode.RequestBodyTooLarge, "The body has more than %d bytes, which is the limit.", limit)
}

// readPiece fills the spare capacity of body, unless the body ends first.
func (c *call) readPiece(body []byte) ([]byte, error) {
	for len(body) < cap(body) && !c.bodyRead {
		n, err := c.http.Body.Read(body[len(body):cap(body)])
		body, c.bodyRead = body[:len(body)+n], errors.Is(err, io.EOF)
		if err != nil && !c.bodyRead {
			return nil, errcode.New(errcode.InvalidInput, "The body ended early, or took more than %v in all or %v for %d bytes.",
				requestTimeout, pieceTimeout, pieceBytes)
		}
	}
	return body, nil
}

// readRest reads until the body ends or has more than most bytes, for which the ticket has room.
func (c *call) readRest(body []byte, most int, room *reservation) ([]byte, error) {
	defer room.end()
	defer time.AfterFunc(reservationTime, room.trim).Stop()
	control := http.NewResponseController(c.writer)
	for !c.bodyRead && len(body) <= most {
		if len(body) == cap(body) {
			size := min(max(2*len(body), 2*pieceBytes), most)
			if err := room.use(size); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size+1), body...)
		}
		timeout := min(pieceTimeout, requestTimeout-time.Since(c.began))
		_ = control.SetReadDeadline(time.Now().Add(timeout)) // If the connection has gone, the read says so.
		piece, err := c.readPiece(body[len(body):len(body):min(len(body)+pieceBytes, cap(body))])
		if err != nil {
			return nil, err
		}
		body = body[:len(body)+len(piece)]
	}
	return body, nil
}

// reservation is the memory that a body holds while it arrives.
type reservation struct {
	pool *admission.Pool

	mu     sync.Mutex
	ticket *admission.Ticket // Nil once the body has come.
	used   int
}

// use does not wait for memory, since half-read bodies could then deadlock.
func (r *reservation) use(size int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ticket.Need(int64(size)) {
		return r.pool.Refuse()
	}
	r.used = size
	return nil
}

// trim gives back what is not in use.
func (r *reservation) trim() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ticket != nil {
		r.ticket.Set(min(int64(r.used), r.ticket.Amount()))
	}
}

func (r *reservation) end() {
	r.trim()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticket = nil
}

// extendDeadline moves the request's deadline by the time spent waiting for the client, unless that is too little to matter.
func (c *call) extendDeadline(waited time.Duration) {
	if waited > 10*time.Millisecond {
		c.clientWait += waited
		deadline, _ := c.ctx.Deadline()
		c.cancel()
		c.ctx, c.cancel = context.WithDeadline(c.http.Context(), deadline.Add(waited))
	}
}
