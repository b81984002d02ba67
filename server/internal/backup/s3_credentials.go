package backup

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Temporary credentials are renewed this long before they expire, so that none does during a request.
const renewAhead = 5 * time.Minute

var errNoCredentials = errors.New("there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, " +
	"or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE; for an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false")

// findCredentials follows the chain of Amazon's SDK, but asks no host that the user has not chosen. It sends nothing yet.
func findCredentials(server *url.URL, trust *tls.Config) (*credentials.Credentials, error) {
	// The SDK would put these keys first too, but would fail on a broken profile that it doesn't need.
	if found, err := new(credentials.EnvAWS).RetrieveWithCredContext(nil); err == nil && !found.SignerType.IsAnonymous() {
		return credentials.NewEnvAWS(), nil
	}
	metadata := imds.ClientDisabled
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		metadata = imds.ClientEnabled
	}
	found, err := config.LoadDefaultConfig(context.Background(),
		config.WithEC2IMDSClientEnableState(metadata),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), // A profile's "auto" would ask the metadata address.
		config.WithDefaultRegion("us-east-1"),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewAhead }),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(stallTimeout).WithTransportOptions(func(t *http.Transport) {
			t.TLSClientConfig = trust.Clone()
		})),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = stsFor(server, client)
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = stsFor(server, client)
			}
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("find S3 credentials: %w", err)
	}
	if metadata == imds.ClientDisabled && aws.IsCredentialsProvider(found.Credentials, (*ec2rolecreds.Provider)(nil)) {
		return nil, errNoCredentials
	}
	return credentials.New(sdkCredentials{found.Credentials}), nil
}

// stsFor keeps a private server's tokens from going to Amazon: such a server grants its roles itself.
// The SDK's chain heeds AWS_ENDPOINT_URL_STS, but makes its client before it has read AWS_ENDPOINT_URL.
func stsFor(server *url.URL, client *sts.Client) *sts.Client {
	endpoint := cmp.Or(aws.ToString(client.Options().BaseEndpoint), os.Getenv("AWS_ENDPOINT_URL"), server.String())
	if endpoint == server.String() && isAmazons(server.Hostname()) {
		return client
	}
	return sts.New(client.Options(), func(o *sts.Options) { o.BaseEndpoint = &endpoint })
}

func isAmazons(host string) bool {
	return strings.HasSuffix(strings.TrimSuffix(host, ".cn"), ".amazonaws.com")
}

// sdkCredentials gives the S3 client the credentials of Amazon's SDK, which caches them and renews them ahead of their expiry.
type sdkCredentials struct{ cache aws.CredentialsProvider }

func (sdkCredentials) IsExpired() bool { return true }

func (c sdkCredentials) Retrieve() (credentials.Value, error) {
	return c.RetrieveWithCredContext(new(credentials.CredContext))
}

func (c sdkCredentials) RetrieveWithCredContext(call *credentials.CredContext) (credentials.Value, error) {
	found, err := c.cache.Retrieve(cmp.Or(call.Context, context.Background()))
	// The SDK's error would quote the output, keys and all.
	if failure, ok := errors.AsType[*processcreds.ProviderError](err); ok && strings.Contains(failure.Error(), "parse failed") {
		err = errors.New("the output of the profile's credential_process is not the JSON that it should be")
	}
	if err != nil {
		return credentials.Value{}, fmt.Errorf("get S3 credentials: %w", err)
	}
	return credentials.Value{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken, SignerType: credentials.SignatureV4,
	}, nil
}
