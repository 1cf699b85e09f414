package scorestream.bench;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.UUID;
import javax.crypto.Cipher;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Makes the key and the salt of a row. Each thread needs its own. */
final class Keys {
  private static final int SALT_BYTES = 16;

  private final MessageDigest sha256;
  // AES in counter mode gives secure random bytes many times faster than SecureRandom.
  private final Cipher random;

  Keys() {
    byte[] seed = new byte[32];
    new SecureRandom().nextBytes(seed);
    try {
      sha256 = MessageDigest.getInstance("SHA-256");
      random = Cipher.getInstance("AES/CTR/NoPadding");
      random.init(
          Cipher.ENCRYPT_MODE, new SecretKeySpec(seed, "AES"), new IvParameterSpec(new byte[16]));
    } catch (GeneralSecurityException error) {
      throw new IllegalStateException(error);
    }
  }

  UUID key(Application application) {
    String name = application.model() + "\0" + application.eventId();
    ByteBuffer hash = ByteBuffer.wrap(sha256.digest(name.getBytes(StandardCharsets.UTF_8)));
    return new UUID(hash.getLong(), hash.getLong());
  }

  byte[] salt() {
    return random.update(new byte[SALT_BYTES]);
  }
}
