package batch

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"trestle/proto/errcode"
	"trestle/test/must"
)

const contentType = `multipart/mixed; charset="utf-8"; boundary=b`

const plain = `--b
Content-Type: multipart/mixed; boundary=c

--c
Content-Type: application/http

POST http://host/account/T HTTP/1.1
Content-ID: 1

{"A":"--c"}
--c
Content-Type: application/http

DELETE /T(PartitionKey='a b',RowKey='') HTTP/1.1
If-Match: *

--c--
--b--
`

func summary(b Batch) string {
	var text strings.Builder
	for _, r := range b.ChangeSet {
		fmt.Fprintf(&text, "%s %s id=%s if=%s %s|", r.Method, r.Target, r.Header.Get("Content-ID"), r.Header.Get("If-Match"), r.Body)
	}
	return text.String()
}

var dialects = map[string]*strings.Replacer{
	"LF":                 strings.NewReplacer(),
	"CRLF":               strings.NewReplacer("\n", "\r\n"),
	"mixed line ends":    strings.NewReplacer("--c\n", "--c\r\n"),
	"extra blank lines":  strings.NewReplacer("\n\n", "\n\n\n", "--c\n", "--c\n\n", "}\n", "}\n\n"),
	"no last blank line": strings.NewReplacer("*\n\n", "*\n", "--b--\n", "--b--"),
	"lower-case headers": strings.NewReplacer("Content-Type: ", "content-type:", "If-Match", "if-match"),
	"preamble, epilogue": strings.NewReplacer("--b\n", "Hello.\n--b \n", "--b--\n", "--b--\nBye."),
	"wrong length":       strings.NewReplacer("Content-ID", "Content-Length: 2\nContent-ID"),
}

func TestDialectsReadAlike(t *testing.T) {
	const want = `POST http://host/account/T id=1 if= {"A":"--c"}|DELETE /T(PartitionKey='a b',RowKey='') id= if=* |`
	for name, dialect := range dialects {
		if got, err := Parse(contentType, []byte(dialect.Replace(plain))); err != nil || summary(got) != want {
			t.Errorf("%s: got %s, %v", name, summary(got), err)
		}
	}
}

func TestNoTruncatedBatchIsAccepted(t *testing.T) {
	for size := range len(strings.TrimSpace(plain)) {
		if _, err := Parse(contentType, []byte(plain[:size])); !errcode.Is(err, errcode.InvalidInput) {
			t.Errorf("the first %d bytes: got %v", size, err)
		}
	}
}

func TestMalformed(t *testing.T) {
	for _, change := range [][2]string{
		{"--c--\n", ""},
		{"--c\n", ""},
		{"}\n--c\n", "}\n--c--\n"},
		{"--c--\n", "--c--\nPOST /T HTTP/1.1\n\n{}\n"},
		{"--b--\n", "--b--\nPOST /T HTTP/1.1\n\n{}\n"},
		{"--b\n", "POST /T HTTP/1.1\n\n{}\n--b\n"},
		{"*\n\n", "*\n\n--d\n"},
		{"*\n\n", "*\n\nPOST /T HTTP/1.1\n\n{}\n"},
		{"1\n\n{", "1\nX-HTTP-Method: DELETE\n\nPOST /T HTTP/1.1\n\n{"},
		{" HTTP/1.1", ""},
		{"If-Match: *", "If-Match *"},
		{"If-Match: *", "If-Match : *"},
		{"Content-ID: 1", "Content-ID: 1\rIf-Match: *"},
		{"1\n\n{", "1\n{"},
		{"--b--", "--b\nContent-Type: application/http\n\nGET /T HTTP/1.1\n\n--b--"},
	} {
		if _, err := Parse(contentType, []byte(strings.Replace(plain, change[0], change[1], 1))); !errcode.Is(err, errcode.InvalidInput) {
			t.Errorf("%q for %q: got %v", change[1], change[0], err)
		}
	}
}

func TestReadingStopsPastTheLimit(t *testing.T) {
	part := "--c\nContent-Type: application/http\n\nPOST /T HTTP/1.1\n\n{}\n"
	got, err := Parse(contentType, []byte(strings.Replace(plain, "--c\n", strings.Repeat(part, 5000)+"--c\n", 1)))
	if err != nil || len(got.ChangeSet) != maxParts {
		t.Errorf("got %d requests, %v; want %d", len(got.ChangeSet), err, maxParts)
	}
}

func firstPart(t *testing.T, contentType string, body io.Reader) *multipart.Part {
	t.Helper()
	_, parameters, err := mime.ParseMediaType(contentType)
	must.OK(t, err)
	part := must.Get(multipart.NewReader(body, parameters["boundary"]).NextPart())
	return part
}

func TestAnswerIsStrictMIME(t *testing.T) {
	w := NewWriter()
	w.ChangeSet(Response{Status: http.StatusCreated, Header: []Field{{"ETag", "e"}}, Body: []byte("{}")})
	answer := w.Finish()
	changeSet := firstPart(t, answer.Header[0].Value, strings.NewReader(string(answer.Body)))
	got, err := io.ReadAll(firstPart(t, changeSet.Header.Get("Content-Type"), changeSet))
	if want := "HTTP/1.1 201 Created\r\nETag: e\r\n\r\n{}"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, dialect := range dialects {
		f.Add(contentType, dialect.Replace(plain))
	}
	f.Add(contentType, "--b\nContent-Type: application/http\n\nGET /T HTTP/1.1\n\n--b--")
	f.Fuzz(func(t *testing.T, contentType, body string) {
		got, err := Parse(contentType, []byte(body))
		if err != nil && !errcode.Is(err, errcode.InvalidInput) {
			t.Fatal(err)
		}
		if len(got.ChangeSet) > maxParts || got.Retrieve != nil && len(got.ChangeSet)+got.Surplus > 0 {
			t.Fatalf("got %+v", got)
		}
		for _, r := range got.ChangeSet {
			if id := r.Header.Get("Content-ID"); strings.ContainsAny(id, "\r\n") {
				t.Fatalf("echoing %q would break the answer", id)
			}
		}
	})
}

func TestAStreamedPartComesInItsPlace(t *testing.T) {
	w := NewWriter()
	w.Single(Response{Status: http.StatusOK, Stream: &Stream{Write: func(emit func([]byte, bool) error) error {
		return errors.Join(emit([]byte("one "), false), emit([]byte("two"), true))
	}}})
	answer, whole := w.Finish(), new(strings.Builder)
	err := answer.Stream.Write(func(piece []byte, _ bool) error {
		_, err := whole.Write(piece)
		return err
	})
	got, readErr := io.ReadAll(firstPart(t, answer.Header[0].Value, strings.NewReader(whole.String())))
	if want := "HTTP/1.1 200 OK\r\n\r\none two"; string(got) != want || err != nil || readErr != nil {
		t.Errorf("got %q, %v, %v; want %q", got, err, readErr, want)
	}
}
