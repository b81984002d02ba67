//go:build kubernetes && linux

package kubernetes

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"trestle/test/must"
)

// errGone means that an object doesn't exist, or that another has taken its name.
var errGone = errors.New("no such object")

// api is a client of the API server, for what is asked too often to start kubectl for it.
type api struct {
	client *http.Client
	token  string
}

func newAPI(certificateFile, token string) (*api, error) {
	config, err := trusting(certificateFile)
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	return &api{client: &http.Client{Transport: transport, Timeout: must.Timeout}, token: token}, err
}

// trusting returns a configuration that accepts only the authorities in a file.
func trusting(file string) (*tls.Config, error) {
	pem, err := os.ReadFile(file)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s has no certificate", file)
	}
	return &tls.Config{RootCAs: roots}, err
}

type object = map[string]any

func (a *api) get(path string, result any) error { return a.call(http.MethodGet, path, nil, result) }

func list[T any](a *api, path string) ([]T, error) {
	var result struct{ Items []T }
	err := a.get(path, &result)
	return result.Items, err
}

func (a *api) call(method, path string, body object, result any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, apiServer+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch code := response.StatusCode; {
	case err != nil:
		return err
	case code == http.StatusNotFound || code == http.StatusConflict:
		return fmt.Errorf("%s %s: %w", method, path, errGone)
	case code >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	case result == nil:
		return nil
	default:
		return json.Unmarshal(answer, result)
	}
}
