package rest_test

import (
	"bufio"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/servertest"
	"trestle/test/must"
)

// TestScripts runs each file in testdata against a node of its own. testdata/README.md describes the format.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d scripts: %v", len(paths), err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			s := newSession(t, server.Config{Development: filepath.Base(path) == "development.txt"})
			for _, step := range readScript(path) {
				if words, isSetup := strings.CutPrefix(step.request.first, "MAKE "); isSetup {
					s.makeTable(strings.Fields(words))
				} else {
					s.check(step, s.send(step.request))
				}
			}
		})
	}
}

// message is a request or an expected answer.
type message struct {
	first   string
	headers []string
	body    []string
	inBody  bool
}

type step struct {
	where         string
	request, want message
}

func readScript(path string) []*step {
	text := must.Get(os.ReadFile(path))
	var steps []*step
	current := &message{}
	for i, line := range strings.Split(string(text), "\n") {
		switch line = strings.TrimSuffix(line, "\r"); {
		case strings.HasPrefix(line, "#"):
		case strings.HasPrefix(line, "> "):
			steps = append(steps, &step{where: fmt.Sprintf("%s:%d", path, i+1), request: message{first: line[2:]}})
			current = &steps[len(steps)-1].request
		case strings.HasPrefix(line, "< "):
			current = &steps[len(steps)-1].want
			current.first = line[2:]
		case current.inBody:
			current.body = append(current.body, line)
		case line == "":
			current.inBody = true
		default:
			current.headers = append(current.headers, line)
		}
	}
	return steps
}

type session struct {
	t                      *testing.T
	addr, connectionString string
	variables              map[string]string
}

func newSession(t *testing.T, cfg server.Config) *session {
	cfg.Domain, cfg.TrustedProxies = "tables.test", []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	node := servertest.StartWith(t, 2, cfg)
	addr, _, _ := strings.Cut(strings.TrimPrefix(node.REST, "http://"), "/")
	return &session{t, addr, node.ConnectionString, map[string]string{"base": node.REST}}
}

// makeTable does over gRPC what REST has no request for.
func (s *session) makeTable(words []string) {
	c, err := client.New(s.connectionString)
	if err != nil {
		s.t.Fatal(err)
	}
	defer c.Close()
	options := client.TableOptions{ExtendedTypes: slices.Contains(words, "extended-types"), IgnorePropertyCase: slices.Contains(words, "ignore-property-case")}
	err = c.CreateTableWith(s.t.Context(), words[0], options)
	for _, word := range words {
		if property, ok := strings.CutPrefix(word, "index="); ok && err == nil {
			err = c.Table(words[0]).CreateIndex(s.t.Context(), property, nil)
		}
		if word == "history" && err == nil {
			err = c.Table(words[0]).SetHistory(s.t.Context(), time.Hour)
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

var placeholder = regexp.MustCompile(`\{\{(\w+)(?:\*(\d+))?\}\}`)

func (s *session) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		parts := placeholder.FindStringSubmatch(found)
		if count, err := strconv.Atoi(parts[2]); err == nil {
			return strings.Repeat(parts[1], count)
		}
		return cmp.Or(s.variables[parts[1]], found)
	})
}

func sign(lines ...string) string {
	key, _ := base64.StdEncoding.DecodeString(tablepb.DevKey)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(strings.Join(lines, "\n")))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func signSAS(fields string) string {
	token, _ := url.ParseQuery(fields + "&sv=2019-02-02")
	if !token.Has("si") && !token.Has("se") {
		token.Set("se", "9000-01-01")
	}
	get := token.Get
	if token.Has("tn") {
		resource := "/table/" + tablepb.DevAccount + "/" + strings.ToLower(get("tn"))
		token.Set("sig", sign(get("sp"), get("st"), get("se"), resource, get("si"), get("sip"), get("spr"), get("sv"),
			get("spk"), get("srk"), get("epk"), get("erk")))
	} else {
		token.Set("sig", sign(tablepb.DevAccount, get("sp"), get("ss"), get("srt"), get("st"), get("se"), get("sip"), get("spr"), get("sv"), ""))
	}
	return token.Encode()
}

// head returns a request's line and headers, signed as the script asks.
func (s *session) head(first string, lines ...string) string {
	parsed, err := textproto.NewReader(bufio.NewReader(strings.NewReader(s.fill(strings.Join(lines, "\n")) + "\n\n"))).ReadMIMEHeader()
	if err != nil {
		s.t.Fatal(err)
	}
	header := http.Header(parsed)
	method, target, _ := strings.Cut(s.fill(first), " ")
	target, absolute := strings.CutPrefix(strings.ReplaceAll(target, " ", "%20"), "~")
	if !absolute {
		target = "/" + tablepb.DevAccount + target
	}
	path, query, _ := strings.Cut(target, "?")
	resource := cmp.Or(header.Get("Signed-Resource"), "/"+tablepb.DevAccount+path)
	if comp := regexp.MustCompile(`comp=\w+`).FindString(query); comp != "" {
		resource += "?" + comp
	}
	date := cmp.Or(header.Get("x-ms-date"), time.Now().UTC().Format(http.TimeFormat))
	header.Set(cmp.Or(header.Get("Date-In"), "x-ms-date"), date)
	switch scheme := header.Get("Sign"); {
	case header.Get("SAS") != "":
		target = path + "?" + query + "&" + signSAS(header.Get("SAS"))
	case scheme == "SharedKey":
		signature := sign(method, header.Get("Content-MD5"), header.Get("Content-Type"), date, resource)
		header.Set("Authorization", "SharedKey "+tablepb.DevAccount+":"+signature)
	case scheme == "":
		header.Set("Authorization", "SharedKeyLite "+tablepb.DevAccount+":"+sign(date, resource))
	}
	header.Set("Host", cmp.Or(header.Get("Host"), s.addr))
	var head strings.Builder
	fmt.Fprintf(&head, "%s %s HTTP/1.1\r\n", method, target)
	if err := header.Write(&head); err != nil {
		s.t.Fatal(err)
	}
	return head.String() + "\r\n"
}

type answer struct {
	*http.Response
	body string
}

// exchange sends exactly the given bytes, all of them, before it reads.
func (s *session) exchange(request string) answer {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		s.t.Fatal(err)
	}
	if _, err := io.WriteString(conn, request); err != nil {
		s.t.Fatal(err)
	}
	method, _, _ := strings.Cut(request, " ")
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return answer{response, string(body)}
}

func (s *session) send(m message) answer {
	s.t.Helper()
	body := s.fill(strings.TrimSpace(strings.Join(m.body, "\r\n")))
	return s.exchange(s.head(m.first, append(m.headers, "Content-Length: "+strconv.Itoa(len(body)))...) + body)
}

func (s *session) check(step *step, got answer) {
	if status := strings.TrimSpace(fmt.Sprint(got.StatusCode, " ", got.Header.Get("x-ms-error-code"))); status != step.want.first {
		s.t.Fatalf("%s: got %s, want %s\n%.1000s", step.where, status, step.want.first, got.body)
	}
	for _, line := range step.want.headers {
		name, want, _ := strings.Cut(line, ": ")
		if value := cmp.Or(got.Header.Get(name), "(none)"); !s.match(want, value) {
			s.t.Errorf("%s: %s is %s, want %s", step.where, name, value, s.fill(want))
		}
	}
	want := strings.TrimSpace(strings.ReplaceAll(strings.Join(step.want.body, "\n"), "\n  ", ""))
	body := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\ufeff", "(BOM)").Replace(got.body))
	if want != "" && !s.match(want, body) {
		s.t.Errorf("%s:\n got %.3000s\nwant %s", step.where, body, s.fill(want))
	}
}

// match compares text with a pattern, and learns the variables in it that are not yet known.
func (s *session) match(pattern, text string) bool {
	marked := placeholder.ReplaceAllString(s.fill(pattern), `\E(?P<$1>[^(\n][^\n]*?)\Q`)
	expression := regexp.MustCompile(`^\Q` + strings.ReplaceAll(marked, "...", `\E(?s:.*?)\Q`) + `\E$`)
	found := expression.FindStringSubmatch(text)
	for i, value := range found {
		s.variables[expression.SubexpNames()[i]] = value
	}
	return found != nil
}
