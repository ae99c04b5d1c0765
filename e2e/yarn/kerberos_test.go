package yarn

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
)

const (
	kdcAddress    = "127.0.0.1:8888"
	storePassword = "for-this-test-only"
)

// A realm is an MIT KDC, with the keytabs and the certificate of a secured node.
type realm struct {
	kdc *rig.Process
	dir string
}

func (r *realm) file(name string) string { return filepath.Join(r.dir, name) }

func (r *realm) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = r.dir
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+r.file("krb5.conf"), "KRB5_KDC_PROFILE="+r.file("kdc.conf"))
	return cmd
}

// newKey gives a principal a new key, which voids its earlier keytabs.
func (r *realm) newKey(t *testing.T, principal, keytab string) {
	must(t, os.RemoveAll(r.file(keytab)))
	run(t, r.command("kadmin.local", "-p", "admin", "ktadd", "-k", keytab, principal))
}

func startRealm(t *testing.T) *realm {
	r := &realm{dir: t.TempDir()}
	must(t, os.WriteFile(r.file("krb5.conf"), fmt.Appendf(nil, `[libdefaults]
default_realm = JIFFYMON.TEST
dns_lookup_kdc = false
[realms]
JIFFYMON.TEST = {
  kdc = %s
}
`, kdcAddress), 0o600))
	must(t, os.WriteFile(r.file("kdc.conf"), fmt.Appendf(nil, `[realms]
JIFFYMON.TEST = {
  kdc_listen = %[1]s
  kdc_tcp_listen = %[1]s
  database_name = %[2]s/database
  key_stash_file = %[2]s/stash
  default_principal_flags = +preauth
}
[logging]
default = STDERR
`, kdcAddress, r.dir), 0o600))
	run(t, r.command("kdb5_util", "create", "-s", "-P", storePassword))
	for principal, keytab := range map[string]string{"HTTP/localhost": "http.keytab", "jiffymon": "agent.keytab"} {
		run(t, r.command("kadmin.local", "-p", "admin", "addprinc", "-randkey", principal))
		r.newKey(t, principal, keytab)
	}
	r.kdc = rig.Start(t, r.command("krb5kdc", "-n"))
	await(t, r.kdc, "the KDC", func() error {
		conn, err := net.Dial("tcp", kdcAddress)
		if err == nil {
			err = conn.Close()
		}
		return err
	})

	r.issueCertificate(t)
	return r
}

// issueCertificate follows keytool's defaults, which give the node a common name
// and no alternative name.
func (r *realm) issueCertificate(t *testing.T) {
	keytool := func(owner string, args ...string) {
		store := []string{"-alias", owner, "-keystore", owner + ".jks", "-storetype", "jks", "-storepass", storePassword, "-keypass", storePassword}
		run(t, r.command("keytool", append(store, args...)...))
	}
	keytool("ca", "-genkeypair", "-keyalg", "EC", "-dname", "CN=Test CA", "-ext", "bc:c")
	keytool("ca", "-exportcert", "-rfc", "-file", "ca.pem")
	keytool("node", "-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost")
	keytool("node", "-certreq", "-file", "node.csr")
	keytool("ca", "-gencert", "-rfc", "-infile", "node.csr", "-outfile", "node.pem")
	run(t, r.command("sh", "-c", "cat node.pem ca.pem >chain.pem"))
	keytool("node", "-importcert", "-noprompt", "-file", "chain.pem")
}

func (r *realm) nodeOptions() nodeOptions {
	return nodeOptions{
		core: properties{
			"hadoop.http.authentication.type":               "kerberos",
			"hadoop.http.authentication.kerberos.principal": "HTTP/localhost@JIFFYMON.TEST",
			"hadoop.http.authentication.kerberos.keytab":    r.file("http.keytab"),
		},
		site: properties{"yarn.http.policy": "HTTPS_ONLY", "yarn.nodemanager.webapp.https.address": "localhost:8044"},
		ssl: properties{
			"ssl.server.keystore.location":    r.file("node.jks"),
			"ssl.server.keystore.password":    storePassword,
			"ssl.server.keystore.keypassword": storePassword,
		},
		javaFlags: []string{"-Djava.security.krb5.conf=" + r.file("krb5.conf")},
	}
}

func (r *realm) agentFlags() []string {
	return []string{"--yarn-ca-file", r.file("ca.pem"), "--yarn-krb5-conf", r.file("krb5.conf"), "--yarn-keytab", r.file("agent.keytab")}
}

func testSPNEGO(t *testing.T, r *realm, n *node) {
	const denied = " denied vcores denied MiB"
	j := submit(t, spin)

	a := startAgent(t, n, "--yarn-ca-file", r.file("ca.pem"))
	a.expect(t, j, denied)
	if !strings.Contains(a.Output(), "set --yarn-keytab") {
		t.Error("without a keytab, the log does not name the fix")
	}
	must(t, a.Stop())

	// An outdated keytab is refused, and its replacement needs no restart.
	r.newKey(t, "jiffymon", "next.keytab")
	a = startAgent(t, n, append(r.agentFlags(), "--yarn-poll-interval=1s")...)
	a.expect(t, j, denied)
	must(t, os.Rename(r.file("next.keytab"), r.file("agent.keytab")))
	a.expect(t, j, allocated)

	// From then on Hadoop's cookie does, and the KDC is left alone.
	tickets := func() int { return strings.Count(r.kdc.Output(), "for HTTP/localhost") }
	before := tickets()
	a.expect(t, submit(t, spin), allocated)
	if after := tickets(); before == 0 || after != before {
		t.Errorf("the KDC had issued %d tickets, and now %d", before, after)
	}
}
