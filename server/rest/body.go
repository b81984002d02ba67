package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"trestle/partition/errcode"
	"trestle/router/admission"
	"trestle/server/rest/settings"
)

const (
	// A body is read in pieces of this size. The first comes before admission, so an idle client holds nothing.
	pieceBytes = 64 << 10
	// Each later piece must come within this time.
	pieceTimeout = 10 * time.Second
	// Room is kept this long for the rest of a body. After that it is charged as it arrives.
	reservationTime = time.Second
)

// readBody reads the body, and waits until the node has room for the request.
func (c *call) readBody() (body []byte, err error) {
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
		// The spare byte is where the end, or an excess, shows.
		start := time.Now()
		body, err = c.readPiece(make([]byte, 0, min(most, pieceBytes)+1))
		c.excuse(time.Since(start))
		if err != nil {
			return nil, err
		}
	}
	if c.bodyRead {
		most = len(body)
	}
	if c.ticket, err = c.router.Admit(c.ctx, c.account, int64(most)); err != nil {
		c.seen.NotAdmitted(err)
		return nil, err
	}
	if !c.bodyRead {
		start := time.Now()
		body, err = c.readRest(body, most)
		c.excuse(time.Since(start))
		if err != nil {
			c.ticket.Release()
			return nil, err
		}
	}
	if len(body) > limit {
		c.ticket.Release()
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
func (c *call) readRest(body []byte, most int) ([]byte, error) {
	room := &reservation{ticket: &c.ticket, charged: most, used: min(most, len(body))}
	defer room.trim()
	defer time.AfterFunc(reservationTime, room.trim).Stop()
	control := http.NewResponseController(c.writer)
	for !c.bodyRead && len(body) <= most {
		if len(body) == cap(body) {
			size := min(2*len(body), most)
			if err := room.use(size); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size+1), body...)
		}
		patience := min(pieceTimeout, requestTimeout-time.Since(c.began))
		_ = control.SetReadDeadline(time.Now().Add(patience)) // If the connection has gone, the read says so.
		piece, err := c.readPiece(body[len(body):len(body):min(len(body)+pieceBytes, cap(body))])
		if err != nil {
			return nil, err
		}
		body = body[:len(body)+len(piece)]
	}
	return body, nil
}

// reservation is the part of a ticket that stands for a body.
type reservation struct {
	mu            sync.Mutex
	ticket        *admission.Ticket
	charged, used int
}

// use does not wait for room, since bodies that had half arrived would wait for each other.
func (r *reservation) use(size int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size > r.charged {
		if err := r.ticket.TryGrow(int64(size - r.charged)); err != nil {
			return err
		}
		r.charged = size
	}
	r.used = size
	return nil
}

// trim gives back what is not in use.
func (r *reservation) trim() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used < r.charged {
		r.ticket.Grow(int64(r.used - r.charged))
		r.charged = r.used
	}
}

// excuse puts off the request's deadline by time spent waiting for the client, unless that is too little to matter.
func (c *call) excuse(waited time.Duration) {
	if waited > 10*time.Millisecond {
		c.excused += waited
		deadline, _ := c.ctx.Deadline()
		c.cancel()
		c.ctx, c.cancel = context.WithDeadline(c.http.Context(), deadline.Add(waited))
	}
}
