package console

import (
	"context"
	"io"
	"net/http"
	"strconv"
)

// argumentsLength is the header of a call whose body is its JSON arguments and then a file. It says where they meet.
// Another site's form can't send a header, so it guards such a call as the content type does the others.
const argumentsLength = "Arguments-Length"

// upload is the file of a call, which has not been read yet. N is how much of it is still to come.
type upload struct{ io.LimitedReader }

type uploadKey struct{}

// withFile shows a handler only the arguments as the body, so that a caller is checked before any of its file is read.
func withFile(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file := &upload{io.LimitedReader{R: r.Body}}
		r = r.Clone(context.WithValue(r.Context(), uploadKey{}, file))
		// Any other request is taken for JSON alone, and is refused if it is not.
		if length, err := strconv.ParseInt(r.Header.Get(argumentsLength), 10, 64); err == nil && 0 < length && length <= r.ContentLength {
			file.N = r.ContentLength - length
			r.Body, r.ContentLength = io.NopCloser(io.LimitReader(r.Body, length)), length
			r.Header.Set("Content-Type", "application/json")
		}
		next.ServeHTTP(w, r)
	})
}

func (x *exchange) upload() *upload { return x.Context().Value(uploadKey{}).(*upload) }

// finish reads what is left, since a browser may take no answer before it has sent all. It reports whether all came.
func (u *upload) finish() bool {
	_, _ = io.Copy(io.Discard, u) // N tells of a failure, and of an earlier one too.
	return u.N == 0
}
