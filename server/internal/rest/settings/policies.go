package settings

import (
	"bytes"
	"encoding/xml"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

type signedIdentifiers struct {
	XMLName xml.Name           `xml:"SignedIdentifiers"`
	Items   []signedIdentifier `xml:"SignedIdentifier"`
}

type signedIdentifier struct {
	ID           string `xml:"Id"`
	AccessPolicy *accessPolicy
}

type accessPolicy struct {
	Start      string `xml:",omitempty"`
	Expiry     string `xml:",omitempty"`
	Permission string `xml:",omitempty"`
}

// DecodePolicies reads the body of Set Table ACL.
func DecodePolicies(body []byte) ([]*clusterpb.AccessPolicy, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, nil
	}
	var document signedIdentifiers
	if err := decode(body, &document); err != nil {
		return nil, err
	}
	var policies []*clusterpb.AccessPolicy
	for _, item := range document.Items {
		policy, err := item.policy()
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	if err := entity.CheckPolicies(policies); err != nil {
		return nil, invalid("%s", errcode.From(err).Message)
	}
	return policies, nil
}

func (s signedIdentifier) policy() (policy *clusterpb.AccessPolicy, err error) {
	policy = &clusterpb.AccessPolicy{Id: s.ID}
	if s.AccessPolicy == nil {
		return policy, nil
	}
	if permissions := strings.TrimSpace(s.AccessPolicy.Permission); permissions != "" {
		policy.Permissions = &permissions
	}
	if policy.Start, err = s.parseTime("Start", s.AccessPolicy.Start); err != nil {
		return nil, err
	}
	policy.Expiry, err = s.parseTime("Expiry", s.AccessPolicy.Expiry)
	return policy, err
}

func (s signedIdentifier) parseTime(name, text string) (*int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	ticks, ok := entity.ParseTicks(text)
	if !ok {
		return nil, invalid("The %s of the access policy %.80q must be a time such as 2024-05-17T09:30:00Z, not %.40q.", name, s.ID, text)
	}
	return new(int64(ticks)), nil
}

// EncodePolicies returns the answer to Get Table ACL.
func EncodePolicies(policies []*clusterpb.AccessPolicy) []byte {
	var document signedIdentifiers
	for _, policy := range policies {
		item := signedIdentifier{ID: policy.Id}
		if terms := (accessPolicy{formatTime(policy.Start), formatTime(policy.Expiry), policy.GetPermissions()}); terms != (accessPolicy{}) {
			item.AccessPolicy = &terms
		}
		document.Items = append(document.Items, item)
	}
	return encode(document)
}

func formatTime(ticks *int64) string {
	if ticks == nil {
		return ""
	}
	return entity.Ticks(*ticks).Time().Format("2006-01-02T15:04:05.0000000Z")
}
