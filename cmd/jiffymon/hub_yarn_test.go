package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	testRealm  = "JIFFYMON.TEST"
	testCipher = etypeID.AES256_CTS_HMAC_SHA1_96
)

// A fakeKDC issues tickets to one client at a time, without pre-authentication.
type fakeKDC struct {
	keys    *keytab.Keytab
	session types.EncryptionKey // of the latest ticket
}

func (k *fakeKDC) answer(packet []byte) ([]byte, error) {
	var login messages.ASReq
	if login.Unmarshal(packet) == nil {
		key, _, err := k.keys.GetEncryptionKey(login.ReqBody.CName, testRealm, 0, testCipher)
		if err != nil {
			return nil, err
		}
		fields, err := k.issue(login.ReqBody, msgtype.KRB_AS_REP, key, keyusage.AS_REP_ENCPART)
		if err != nil {
			return nil, err
		}
		return (&messages.ASRep{KDCRepFields: fields}).Marshal()
	}
	var service messages.TGSReq
	if err := service.Unmarshal(packet); err != nil {
		return nil, err
	}
	fields, err := k.issue(service.ReqBody, msgtype.KRB_TGS_REP, k.session, keyusage.TGS_REP_ENCPART_SESSION_KEY)
	if err != nil {
		return nil, err
	}
	return (&messages.TGSRep{KDCRepFields: fields}).Marshal()
}

func (k *fakeKDC) issue(request messages.KDCReqBody, kind int, key types.EncryptionKey, usage uint32) (messages.KDCRepFields, error) {
	now, flags := time.Now().UTC(), types.NewKrbFlags()
	end := now.Add(time.Hour)
	ticket, session, ticketErr := messages.NewTicket(request.CName, testRealm, request.SName, testRealm, flags, k.keys, testCipher, 1, now, now, end, end)
	k.session = session
	plain, encodeErr := (&messages.EncKDCRepPart{
		Key: session, Nonce: request.Nonce, Flags: flags, AuthTime: now, StartTime: now, EndTime: end, SRealm: testRealm, SName: request.SName,
	}).Marshal()
	sealed, err := crypto.GetEncryptedData(plain, key, usage, 1)
	return messages.KDCRepFields{PVNO: 5, MsgType: kind, CRealm: testRealm, CName: request.CName, Ticket: ticket, EncPart: sealed},
		errors.Join(ticketErr, encodeErr, err)
}

// startKDC returns the keys of a realm, and the flags with which a hub logs in to it.
func startKDC(t *testing.T) (keys *keytab.Keytab, flags []string) {
	keys = keytab.New()
	for _, principal := range []string{"krbtgt/" + testRealm, "HTTP/127.0.0.1", "hub"} {
		if err := keys.AddEntry(principal, testRealm, "password of "+principal, time.Now(), 1, testCipher); err != nil {
			t.Fatal(err)
		}
	}
	file, err := keys.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go func() {
		for kdc, packet := (&fakeKDC{keys: keys}), make([]byte, 4096); ; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			reply, err := kdc.answer(packet[:n])
			if err != nil {
				t.Errorf("the KDC: %v", err)
			}
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	conf := fmt.Sprintf("[libdefaults]\ndefault_realm = %s\n[realms]\n%[1]s = {\nkdc = %s\n}\n", testRealm, socket.LocalAddr())
	return keys, []string{"--yarn-keytab", writeFile(t, "keytab", string(file)), "--yarn-principal=hub", "--yarn-krb5-conf", writeFile(t, "krb5.conf", conf)}
}

func TestAHubReachesAResourceManagerWithKerberosAndOnlyACommonName(t *testing.T) {
	needLinux(t)
	keys, login := startKDC(t)
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		t.Fatal(err)
	}
	manager := httptest.NewUnstartedServer(spnego.SPNEGOKRB5Authenticate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ws/v1/cluster/apps" || r.URL.Query().Has("user.name") {
			t.Errorf("a request for %s", r.URL)
		}
		fmt.Fprint(w, `{"apps":null}`)
	}), keys))
	manager.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	manager.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	manager.StartTLS()
	defer manager.Close()

	trust := "--yarn-ca-file=" + writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	for want, flags := range map[string][]string{
		"set --yarn-ca-file":                     nil,
		"set --yarn-keytab":                      {trust},
		"the ResourceManager names applications": append(login, trust),
	} {
		hub := startServer(t, append([]string{"hub", "--yarn-rm-url", manager.URL}, flags...)...)
		hub.waitForLog(t, want)
		hub.stop(t)
	}
}
