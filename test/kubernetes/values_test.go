//go:build kubernetes && linux

package kubernetes

import (
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/must"
)

func TestTheChartPassesLint(t *testing.T) {
	newTerminal(t).run("helm", "lint", "--strict", chart)
}

const scheduled = "backup.schedule=@daily,backup.s3.url=s3://b,backup.serviceAccount.name=own-identity,"

func TestBadValuesAreRefused(t *testing.T) {
	u := newTerminal(t)
	for setting, cause := range map[string]string{
		"replicas=5":                                  "replicas",
		"nodes=0":                                     "nodes",
		"nodes=many":                                  "nodes",
		"nodes=2":                                     "too few for the 3 copies",
		"storage.size=20":                             "size",
		"storage.size=20Mi":                           "size",
		"init.account=Shop":                           "account",
		"init.account=devstoreaccount1":               "account",
		"image.repository=trestle:1.0":                "repository",
		"tls.enabled=no":                              "enabled",
		"tls.existingSecrets=own":                     "existingSecrets",
		"ingress.enabled=true":                        "host",
		"link.service.type=LoadBalancer":              "needs networkPolicy.standbys",
		"spread.hosts=always":                         "hosts",
		"logLevel=loud":                               "logLevel",
		"networkPolicy.clients[0].pods=all":           "pods",
		"backup.schedule=daily":                       "schedule",
		"backup.schedule=@daily":                      "needs one place",
		"backup.schedule=@daily,backup.s3.url=s3://b": "needs backup.s3.existingSecret",
		"backup.encryptKeysTo={AGE-SECRET-KEY-1}":     "encryptKeysTo",
		"backup.deadlineSeconds=0":                    "deadlineSeconds",
		"backup.s3.role.arn=writer":                   "arn",
		"fullnameOverride=" + strings.Repeat("a", 49): "at most 48",

		"oidc.issuer=https://id.example.com":                                      "both oidc.issuer and oidc.audiences",
		"oidc.issuer=http://id.example.com":                                       "issuer",
		"oidc.issuer=https://id.example.com,oidc.audiences={a},tls.enabled=false": "tls.enabled or trustedProxies",

		"domain=*.example.com":                                                    "domain",
		"domain=tables..example.com":                                              "domain",
		"domain=192.0.2.7":                                                        "domain",
		"domain=" + strings.Repeat("a.", 62) + "bc":                               "domain",
		"ingress.enabled=true,ingress.host=tables.-example.com":                   "host",
		"domain=default.svc.cluster.local":                                        "trestle.default.svc.cluster.local would be taken for an account",
		"domain=example.com,tls.extraNames={tables.example.com}":                  "taken for an account",
		"domain=example.com,accountServices={shop}":                               "not both",
		"domain=example.com,ingress.enabled=true,ingress.host=tables.example.com": "taken for an account",
		"accountServices={1shop}":                                                 "accountServices",
		"podEnv[0].value=a":                                                       "name",
		"recover.from={2}":                                                        "needs stopped=true",
		"stopped=true,recover.from={0,2}":                                         "pod 0 is a survivor",
		"stopped=true,recover.from={2},recover.to=3":                              "the last pod is 2",

		scheduled + "backup.encryptTo={age1a},backup.encryptKeysTo={age1b}":          "leave out backup.encryptKeysTo",
		scheduled + "backup.fullEvery=7d":                                            "needs backup.incremental",
		scheduled + "backup.prune.olderThan=0d":                                      "olderThan",
		scheduled + "backup.serviceAccount.annotations.a=b":                          "needs backup.serviceAccount.create",
		scheduled + "backup.s3.ca.existingSecret=a,backup.s3.ca.existingConfigMap=b": "not both",
	} {
		t.Run(setting, func(t *testing.T) {
			_, err := u.try("", "helm", "template", "trestle", chart, "--set", setting)
			refused(t, err, cause)
		})
	}
}

// testOptions has the API server check, strictly, the objects of values that between them take every branch of the templates.
func testOptions(c *cluster) {
	t := c.t
	testdata, err := filepath.Abs("testdata")
	must.OK(t, err)
	c.run("kubectl", "apply", "--filename", testdata+"/service-monitor-crd.yaml")
	c.run("kubectl", "wait", "crd", "--all", "--for=condition=Established")
	c.createNamespace("options")
	every := "--values=" + testdata + "/every-option.yaml"
	for _, test := range []struct {
		flags        []string
		shows, hides []string
	}{
		{nil, []string{"kind: Secret", "kind: NetworkPolicy", "--if-needed", "hook: pre-rollback"}, []string{"kind: Ingress", "kind: Deployment", "kind: ServiceMonitor", "kind: CronJob", "encryption"}},
		{[]string{"--is-upgrade"}, []string{"hook: pre-upgrade,pre-rollback"}, []string{"--if-needed", "account-key"}},
		{[]string{"--set=domain=example.com,tls.extraNames={*.example.com},ingress.enabled=true,ingress.host=example.com"}, []string{"--domain=example.com"}, nil},
		{[]string{"--set=image.tag=1.0@sha256:" + strings.Repeat("a", 64)}, []string{`"trestle:1.0@sha256:a`}, nil},
		{[]string{"--set=nodes=1,init.replicas=1,tls.extraNames={*.example.com,192.0.2.7}"}, []string{"--replicas=1"}, []string{"trestle-1"}},
		{
			[]string{"--set=" + scheduled + "backup.s3.ca.existingSecret=own-roots"},
			[]string{"serviceAccountName: own-identity", "secretName: own-roots", "activeDeadlineSeconds: 43200", "--dated"},
			[]string{"kind: ServiceAccount", "envFrom", "AWS_ROLE_ARN", "serviceAccountToken", "prune"},
		},
		{
			[]string{"--set=" + scheduled + "backup.encryptTo={age1abc},backup.incremental=true,backup.fullEvery=3d,backup.prune.keep=5,backup.prune.olderThan=30d"},
			[]string{"--encrypt-to=age1abc", "--full-every=3d", "mountPath: /tmp", "emptyDir", "initContainers", "name: prune", "--keep=5", "--older-than=30d"},
			[]string{"--dated"},
		},
		{
			[]string{"--show-only=templates/backup.yaml", "--set=" + scheduled + "backup.credential.existingSecret=own-credential,backup.noKeys=true,backup.prune.keep=5"},
			[]string{"secretName: own-credential", "--credential-file=/etc/trestle/credential/credential", "mountPath: /etc/trestle/credential", "--no-keys"},
			[]string{"trestle-cluster", "cluster-secret"},
		},
		{
			[]string{"--set=init.account=,link.existingSecret=own-link,link.service.type=LoadBalancer,link.service.annotations.a=internal,networkPolicy.standbys[0].ipBlock.cidr=192.0.2.0/24"},
			[]string{"--no-account", "own-link", "optional: true", "trestle-link", "externalTrafficPolicy: Local", `"a":"internal"`, "192.0.2.0/24"},
			[]string{"account-key"},
		},
		{
			[]string{"--set=oidc.issuer=https://id.example.com,oidc.audiences={a,b},oidc.subjectClaim=oid,oidc.groupsClaims={roles},oidc.kubernetes=true"},
			[]string{"--oidc-audience=a,b", "--oidc-subject-claim=oid", "--oidc-groups-claim=roles", "--oidc-keys=", "kube-root-ca.crt", "serviceAccountToken"},
			nil,
		},
		{
			[]string{every, "--set=stopped=true,recover.from={0,4},recover.to=1", "--show-only=templates/job-recover.yaml"},
			[]string{"--data=/volumes/4/node", "which-is-enough-4", "storage/trestle:1.10", "pull-secret", "1000680000", "own-keys", "1.5Ti", "fast", "nvme", "8Gi", "OTEL_SERVICE_NAME"},
			[]string{"own-cluster", "--join"},
		},
		{
			[]string{every},
			[]string{
				"kind: Ingress", "kind: Deployment", "kind: ServiceMonitor", "hook: pre-upgrade,pre-rollback", "--allow-plaintext", "--router-only",
				"storage/trestle:1.10", "Always", "pull-secret", "replicas: 7", "1.5Ti", "fast", "own-cluster", `"20270101"`, "LoadBalancer",
				"example.com/internal", "edge-tls", `"edge"`, "tables.example.com", "{{ c }}", "3Gi", "15s", "release: monitoring", "DoNotSchedule",
				"requiredDuringSchedulingIgnoredDuringExecution:", "8Gi", "1000680000", "seconds: 20", "--log-level=warn", "10.0.0.0/8,fd00::/8",
				"--split-size=1GiB", "GOMEMLIMIT", "--domain=tables.example.com", `host: "*.tables.example.com"`, "on call", "tier", "nvme", "amd64", "dedicated", "critical", "which-is-enough-router",
				"--encryption-key-file=/etc/trestle/encryption/encryption-keys", "mountPath: /etc/trestle/encryption", "own-keys",
				"kind: CronJob", "30 2 * * *", "Europe/Oslo", "s3://backups/tables", "--s3-endpoint=https://s3.example.com", "own-s3", "--encrypt-keys-to=age1abc", "5Gi",
				"role/writer", "AWS_WEB_IDENTITY_TOKEN_FILE", "audience: own-audience", "AWS_CA_BUNDLE", "name: own-roots", "roots.pem", "kind: ServiceAccount",
				"annotated-role", "serviceAccountName: a-name-of-forty-eight-characters-which-is-enough-backup", "activeDeadlineSeconds: 1000000", "eu-north-1",
			},
			[]string{"kind: Secret", "kind: NetworkPolicy", "--if-needed", "--tls-cert", "--verify"},
		},
		{
			[]string{every, "--set=init.enabled=true,tls.enabled=true,networkPolicy.enabled=true"},
			[]string{"--account=123456", "--replicas=5", "--ranges=12", "own-account", "own-tls", "shop", "192.0.2.0/24"},
			[]string{"kind: Secret", "ports: [{port: 10006}]"},
		},
	} {
		manifest := c.run("helm", append([]string{"template", "trestle", chart}, test.flags...)...)
		c.apply(manifest, "--dry-run=server", "--validate=strict", "--warnings-as-errors")
		for _, text := range test.shows {
			if !strings.Contains(manifest, text) {
				t.Errorf("with %v, the manifest lacks %q", test.flags, text)
			}
		}
		for _, text := range test.hides {
			if strings.Contains(manifest, text) {
				t.Errorf("with %v, the manifest has %q", test.flags, text)
			}
		}
	}
}
