package backup

import (
	"crypto/tls"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// OpenImpatientBucket opens s3://backups with timeouts of a test's choice, and none of the user's credentials.
func OpenImpatientBucket(server *url.URL, trust *tls.Config, stall, retry time.Duration) (Store, error) {
	b := &bucket{name: "backups", timeouts: s3Timeouts{stall: stall, retry: retry}, answered: new(atomic.Bool)}
	return b, b.connect(server, trust, credentials.NewStaticV4("key", "secret", ""))
}
