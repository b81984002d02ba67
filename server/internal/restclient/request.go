package restclient

import (
	"bytes"
	"net/http"
	"net/url"

	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

// acceptJSON asks for the level of metadata that Azure's SDKs ask for.
const acceptJSON = "application/json;odata=minimalmetadata"

// Request is an operation on an account.
type Request struct {
	Method string
	// Path is encoded, starts with a slash, and follows the account's endpoint.
	Path  string
	Query url.Values
	// ContentType is empty for JSON.
	ContentType, IfMatch string
	Body                 []byte

	// writes is how many operations a batch has.
	writes int
}

// CreateTable returns the request that makes a table.
func CreateTable(name string) Request {
	return Request{Method: http.MethodPost, Path: "/Tables", Body: odata.Document("{").Text("TableName", name).Close('}')}
}

// Batch returns the request for one transaction, whose body it appends to buffer. The ith write
// has the given method, the path that pathOf returns, and the JSON that appendEntity appends. A delete is of any version.
func (c *Client) Batch(buffer []byte, method string, writes int, pathOf func(i int) string, appendEntity func(dst []byte, i int) []byte) Request {
	const header = "Content-Type: application/json\r\nAccept: " + acceptJSON + "\r\nPrefer: return-no-content\r\nDataServiceVersion: 3.0\r\n"
	condition := ""
	if method == http.MethodDelete {
		condition = "If-Match: *\r\n"
	}
	body := batch.AppendRequest(buffer, writes, func(dst []byte, i int) []byte {
		return appendEntity(appendAll(dst, method, " ", c.account.TableEndpoint, pathOf(i), " HTTP/1.1\r\n"+header, condition, "\r\n"), i)
	})
	return Request{Method: http.MethodPost, Path: "/$batch", ContentType: batch.RequestType, Body: body, writes: writes}
}

func appendAll(dst []byte, pieces ...string) []byte {
	for _, piece := range pieces {
		dst = append(dst, piece...)
	}
	return dst
}

// ETags returns the ETag that each of a request's writes gave its entity. They are empty unless the answer has them all.
func (a Answer) ETags(writes int) []string {
	if writes == 1 {
		return []string{a.Header.Get("ETag")}
	}
	const name = "ETag:"
	etags := make([]string, 0, writes)
	for line := range bytes.Lines(a.Body) {
		if len(line) > len(name) && bytes.EqualFold(line[:len(name)], []byte(name)) {
			etags = append(etags, string(bytes.TrimSpace(line[len(name):])))
		}
	}
	if len(etags) != writes {
		return make([]string, writes)
	}
	return etags
}

// Token says where a listing continues, as the parameters to send. Nil is the start, or the end.
type Token map[string]string

// Next returns the token for the page after this answer's, from the named continuation headers.
// It keeps a part that is empty, which is how Azurite writes an empty key.
func (a Answer) Next(names ...string) Token {
	next, more := Token{}, false
	for _, name := range names {
		for _, value := range a.Header.Values("x-ms-continuation-" + name) {
			next[name], more = value, more || value != ""
		}
	}
	if !more {
		return nil
	}
	return next
}

// Query returns the token as a query, to which the caller may add.
func (t Token) Query() url.Values {
	query := url.Values{}
	for name, value := range t {
		query.Set(name, value)
	}
	return query
}
