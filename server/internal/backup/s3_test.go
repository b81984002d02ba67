//go:build s3

package backup_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

const accessKey, bucket = "operator", "backups"

// startSeaweed runs SeaweedFS's "weed", which must be on the PATH, with one empty bucket.
func startSeaweed(t *testing.T, secretKey string) *minio.Client {
	port, dir := harness.Ports(t), t.TempDir()
	config := must.WriteFile(t, filepath.Join(dir, "s3.json"), fmt.Appendf(nil,
		`{"identities": [{"name": "operator", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, accessKey, secretKey))
	args := []string{
		"server", "-dir=" + dir, "-ip=" + harness.Host, "-s3", "-s3.config=" + config, "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for i, name := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", name, port+2*i), fmt.Sprintf("-%s.port.grpc=%d", name, port+2*i+1))
	}
	cmd := exec.Command("weed", args...)
	cmd.Dir = dir
	weed := harness.Start(t, "weed", cmd)
	s3, err := minio.New(harness.Address(port), &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), MaxRetries: 1})
	must.OK(t, err)
	weed.Eventually("a bucket", func() error { return s3.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) })
	return s3
}

// followToS3 kills a follower, resumes it, and restores times from before and after a prune.
func followToS3(t *testing.T, s *site, url string) {
	identity, recipient := newIdentity(t)
	follow := func(cue string) *harness.Process {
		p := s.sh.Start("backup", url, "--follow", "--encrypt-to", recipient)
		p.WaitForLog(cue)
		return p
	}
	var marks []mark
	write := func() {
		must.Get(s.Table("Visits").Insert(t.Context(), client.Entity{PartitionKey: "new", RowKey: fmt.Sprint(len(marks))}))
		marks = append(marks, mark{time.Now(), map[string]string{"Visits": digest(t, s.Client, "Visits")}})
	}
	restores := 0
	restore := func(m mark) {
		restores++
		name := fmt.Sprint("Then", restores)
		s.run("restore", url, "--identity", identity, "--as-of", m.at.Format(time.RFC3339Nano), "--table=Visits", "--as", name)
		wantSame(t, m.state["Visits"], s.Client, name)
	}

	follower := follow("Backed up")
	fill(t, s.Client, "Visits", 1000, 10)
	write()
	follower.Kill()
	write()
	follower = follow("Following goes on")
	s.run("backup", url, "--full", "--encrypt-to", recipient)
	write()
	follower.StopCleanly()
	for _, m := range marks {
		restore(m)
	}
	s.run("backup", "prune", url, "--keep=1")
	restore(marks[2])
	s.wantRefusal("cannot be restored as of", "backup", "verify", url, "--as-of", marks[0].at.Format(time.RFC3339Nano))
}

func TestS3(t *testing.T) {
	secretKey := harness.NewKey()
	s3, s, home := startSeaweed(t, secretKey), startSingle(t, 2), t.TempDir()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	endpoint, keyFile := s3.EndpointURL().String(), filepath.Join(home, "credentials")
	base := s.sh.With("AWS_ENDPOINT_URL="+endpoint, "AWS_CONFIG_FILE="+filepath.Join(home, "config"), "AWS_SHARED_CREDENTIALS_FILE="+keyFile)
	withKey := func(secret string) harness.Shell {
		return base.With("AWS_ACCESS_KEY_ID="+accessKey, "AWS_SECRET_ACCESS_KEY="+secret)
	}
	fill(t, s.Client, "Orders", 100_000, 100)
	const prefix = "daily/a b+c"
	const url = "s3://" + bucket + "/" + prefix

	s.sh = base
	s.wantRefusal("no S3 credentials", "backup", url)
	s.sh = withKey("wrong")
	s.wantRefusal("signature", "backup", url)
	s.sh = withKey(secretKey)
	s.wantRefusal("bucket does not exist", "backup", "s3://missing/monday")
	s.wantRefusal("one that did not finish", "backup", "verify", url)
	s.run("backup", url+"2")
	identity, recipient := newIdentity(t)
	s.run("backup", url+"/", "--verify", "--encrypt-keys-to", recipient)
	must.OK(t, must.ErrorOf(s3.PutObject(t.Context(), bucket, "photos/cat", strings.NewReader("other"), 5, minio.PutObjectOptions{})))
	s.wantRefusal("is not empty", "backup", "s3://"+bucket+"/photos")

	stdout, _ := s.run("backup", url+"2", "--verify")
	must.Contain(t, stdout, "No entity has changed")
	s.run("backup", url+"2", "--full")
	stdout, _ = s.run("backup", "prune", url+"2", "--keep=1")
	must.Contain(t, stdout, "Deleted 2 backups")
	s.run("backup", "verify", url+"2")

	followToS3(t, s, url+"3")

	s.sh = base.With("AWS_ENDPOINT_URL=not a URL")
	must.WriteFile(t, keyFile, fmt.Appendf(nil, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", accessKey, secretKey))
	s.run("restore", url, "--s3-endpoint", endpoint, "--identity", identity, "--table=Orders", "--as=Copy")
	wantSame(t, digest(t, s.Client, "Orders"), s.Client, "Copy")

	s.sh = base
	var part string // The first, since the last has the audit trail, which a table's restore doesn't read.
	for object := range s3.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Prefix: prefix + "/"}) {
		if must.OK(t, object.Err); part == "" && strings.HasSuffix(object.Key, ".zst") {
			part = object.Key
		}
	}
	_, err := s3.PutObject(t.Context(), bucket, part, strings.NewReader("other"), 5, minio.PutObjectOptions{})
	must.OK(t, err)
	s.wantRefusal("does not match its checksum", "backup", "verify", url)
	must.OK(t, s3.RemoveObject(t.Context(), bucket, part, minio.RemoveObjectOptions{}))
	s.wantRefusal("is missing", "restore", url, "--table=Orders", "--as=Another")
}
