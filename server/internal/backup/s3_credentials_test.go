package backup_test

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/test/harness"
	"trestle/test/must"
)

var signer = regexp.MustCompile(`Credential=([^/]*)`)

// mockAWS is a private S3 server with an empty bucket, and all the services that grant credentials.
type mockAWS struct {
	t *testing.T
	// s3 has a private authority. other is every other host, as their proxy.
	s3, other *httptest.Server
	sh        harness.Shell

	mu sync.Mutex
	// onGrant may change the life of the credentials that are about to be granted.
	onGrant func(life *time.Duration)
	// story has a line for each request, without repeats.
	story []string
}

func startMockAWS(t *testing.T, profiles string) *mockAWS {
	m := &mockAWS{t: t, onGrant: func(*time.Duration) {}}
	m.s3, m.other = httptest.NewTLSServer(m.handler("s3")), httptest.NewServer(m.handler("other"))
	t.Cleanup(m.s3.Close)
	t.Cleanup(m.other.Close)
	var unset []string
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			unset = append(unset, name+"=")
		}
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.s3.Certificate().Raw})
	m.sh = harness.NewShell(t, unset...).With(
		"AWS_CONFIG_FILE="+must.TempFile(t, profiles), "AWS_SHARED_CREDENTIALS_FILE="+filepath.Join(t.TempDir(), "none"),
		"AWS_ENDPOINT_URL_S3="+m.s3.URL, "AWS_CA_BUNDLE="+must.TempFile(t, string(authority)),
		// With these, not even a bug can reach beyond this machine.
		"AWS_EC2_METADATA_SERVICE_ENDPOINT="+m.other.URL, "HTTP_PROXY="+m.other.URL, "HTTPS_PROXY="+m.other.URL, "NO_PROXY=", "no_proxy=")
	return m
}

func (m *mockAWS) handler(host string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		var key string
		if found := signer.FindStringSubmatch(r.Header.Get("Authorization")); found != nil {
			key = found[1]
		}
		line := host + ": " + m.answer(w, r, key)
		m.story = slices.Compact(append(m.story, line))
	}
}

// answer names the credentials that it grants after what they were granted for.
func (m *mockAWS) answer(w http.ResponseWriter, r *http.Request, key string) (line string) {
	life := time.Hour
	expiry := func() string {
		m.onGrant(&life)
		return time.Now().Add(life).UTC().Format(time.RFC3339)
	}
	switch action, role, token := r.FormValue("Action"), path.Base(r.FormValue("RoleArn")), r.FormValue("WebIdentityToken"); {
	case action != "" && role == "forbidden":
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not this role</Message></Error></ErrorResponse>")
		return "refused"
	case action != "":
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
			<SessionToken>session</SessionToken><Expiration>%[3]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, role+"-"+cmp.Or(token, key), expiry())
		return fmt.Sprint(role, " for ", cmp.Or(token, key))
	case r.URL.Path == "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		fallthrough
	case r.URL.Path == "/latest/meta-data/iam/security-credentials/":
		fmt.Fprint(w, "instance")
		return "metadata"
	case strings.HasPrefix(r.URL.Path, "/latest/") || r.URL.Path == "/pod":
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "secret", "Token": "session", "Expiration": %q}`, path.Base(r.URL.Path), expiry())
		return "metadata"
	case !strings.HasPrefix(r.URL.Path, "/backups/"):
		w.WriteHeader(http.StatusForbidden)
		return r.Method + " " + r.Host
	case r.URL.Query().Has("location"):
		fmt.Fprint(w, "<LocationConstraint/>")
	case r.URL.Path == "/backups/":
		fmt.Fprint(w, "<ListBucketResult/>")
	default:
		failure(http.StatusNotFound, "NoSuchKey")(w, r)
	}
	return strings.TrimSpace("read as " + key + " " + r.Header.Get("X-Amz-Security-Token"))
}

// What the command says of the empty bucket, once it has got so far.
const noBackup = "did not finish"

// expect runs a command that reads the bucket, and returns its error.
func (m *mockAWS) expect(env []string, failure string, story ...string) string {
	m.t.Helper()
	stderr := m.sh.With(env...).Exits(1, "backup", "verify", "s3://backups/monday").Stderr
	must.Contain(m.t, stderr, failure)
	m.mu.Lock()
	defer m.mu.Unlock()
	must.Equal(m.t, m.story, story)
	m.story = nil
	return stderr
}

const profiles = `
[profile person]
aws_access_key_id = alice
aws_secret_access_key = secret
[profile writer]
role_arn = arn:aws:iam::123456789012:role/writer
source_profile = person
[profile chained]
role_arn = arn:aws:iam::123456789012:role/auditor
source_profile = writer
[profile forbidden]
role_arn = arn:aws:iam::123456789012:role/forbidden
source_profile = person
[profile automatic]
defaults_mode = auto
role_arn = arn:aws:iam::123456789012:role/writer
credential_source = Ec2InstanceMetadata
[profile garbled]
credential_process = echo SecretAccessKey=hunter2
`

func TestAProfileMayAssumeARole(t *testing.T) {
	t.Parallel()
	m := startMockAWS(t, profiles)
	m.expect([]string{"AWS_PROFILE=person"}, noBackup, "s3: read as alice")
	m.expect([]string{"AWS_PROFILE=missing", "AWS_ACCESS_KEY_ID=bob", "AWS_SECRET_ACCESS_KEY=secret"}, noBackup, "s3: read as bob")
	m.expect([]string{"AWS_PROFILE=chained"}, noBackup, "s3: writer for alice", "s3: auditor for writer-alice", "s3: read as auditor-writer-alice session")
	for _, variable := range []string{"AWS_ENDPOINT_URL_STS=", "AWS_ENDPOINT_URL="} {
		m.expect([]string{"AWS_PROFILE=writer", variable + m.other.URL}, noBackup, "other: writer for alice", "s3: read as writer-alice session")
	}
	m.expect([]string{"AWS_PROFILE=forbidden"}, "Not this role", "s3: refused")
	m.expect([]string{"AWS_PROFILE=missing"}, "profile, missing")
	if stderr := m.expect([]string{"AWS_PROFILE=garbled"}, "credential_process"); strings.Contains(stderr, "hunter2") {
		t.Errorf("the error has a key: %s", stderr)
	}
}

func TestAServiceAccountsTokenIsReadAgainForEachRenewal(t *testing.T) {
	t.Parallel()
	m, token := startMockAWS(t, ""), must.TempFile(t, "first")
	m.mu.Lock()
	m.onGrant = func(life *time.Duration) {
		if len(m.story) == 0 {
			*life = time.Minute
			must.WriteFile(t, token, "second")
		}
	}
	m.mu.Unlock()
	const role = "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/writer"
	m.expect([]string{role, "AWS_WEB_IDENTITY_TOKEN_FILE=" + token}, noBackup,
		"s3: writer for first", "s3: read as writer-first session", "s3: writer for second", "s3: read as writer-second session")
	m.expect([]string{role, "AWS_WEB_IDENTITY_TOKEN_FILE=" + token + "-gone"}, token+"-gone")
}

func TestAMetadataServiceIsAskedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	m := startMockAWS(t, profiles)
	m.expect(nil, "there are no S3 credentials")
	m.expect([]string{"AWS_PROFILE=automatic"}, "AWS_EC2_METADATA_DISABLED")
	m.expect([]string{"AWS_EC2_METADATA_DISABLED=false"}, noBackup, "other: metadata", "s3: read as instance session")
	m.expect([]string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + m.other.URL + "/pod"}, noBackup, "other: metadata", "s3: read as pod session")
}

func TestAPrivateAuthorityHasToBeNamed(t *testing.T) {
	t.Parallel()
	m := startMockAWS(t, profiles)
	m.expect([]string{"AWS_PROFILE=person", "AWS_CA_BUNDLE="}, "certificate")
	m.expect([]string{"AWS_PROFILE=person", "AWS_CA_BUNDLE=" + must.TempFile(t, "text")}, "has no certificate")
}
