use super::*;

/// Tokens are put together here, so that no scanner takes this file for a leak.
fn token(prefix: &str) -> String {
    format!("{prefix}Zq8rT3vLw0Yb6NcK1mXe5HdJ9sPa2GfU7oRi")
}

#[test]
fn values_of_secret_files_are_masked_and_ordinary_ones_are_not() {
    let secret = [
        ("export A_PASSWORD='walrus pie 7' # old", "walrus pie 7"),
        ("B_TOKEN=\"q\\\"uoted-value\"", "q\"uoted-value"),
        ("C_URL=postgres://app:otter%40pond@db/app", "otter@pond"),
        ("UNNAMED=k3j4h5g6f7d8", "k3j4h5g6f7d8"),
        ("# OLD_SECRET=retired-heron", "retired-heron"),
        ("HOOK=https://chat.example/hooks/T0a1B2c3D4e5F6g7H8", "T0a1B2c3D4e5F6g7H8"),
        ("  apiKey: marmot-burrow", "marmot-burrow"),
        ("CONN=\"Server=db;User Id=sa;Password=Ms!Pw4411;\"", "Ms!Pw4411"),
        ("JDBC_URL=jdbc:postgresql://db/app?user=app&password=jdbcPw5521", "jdbcPw5521"),
        ("DB=host=db user=app password=libpqPw6632", "libpqPw6632"),
        ("DJANGO_SECRET=django-insecure-k#9v$2(q@w7z)m4&p", "2(q@w7z)m4&p"),
    ];
    let ordinary = "DEBUG=true\nPORT=3000\nAUTH_TOKEN_TTL=86400000\nNODE_ENV=development\nDB_NAME=shop_development\n\
        API=https://api.example.com/v1\nREGION=eu-west-1\nKEY_FILE=./certs/dev.pem\nUPSTREAM=cache-1.internal:6379\nX_SECRET=${OTHER}\n\
        TOKENIZER=bert-base-uncased\nAUTH_TOKEN_HEADER=Authorization\njsonwebtoken=^9.0.2";
    let lines: Vec<&str> = secret.iter().map(|(line, _)| *line).collect();
    learn_file(".env", &format!("{}\n{ordinary}", lines.join("\n")), FileKind::Secrets);
    for (line, value) in secret {
        assert!(!mask(&format!("got {value}.")).contains(value), "{line}");
    }
    assert_eq!(mask(ordinary), ordinary);
}

#[test]
fn a_password_that_is_a_common_word_is_masked_only_after_its_name() {
    learn_file(".env", "PG_PASSWORD=postgres\nDB_USER=inkwell\nDB_PASS=inkwell", FileKind::Secrets);
    assert_eq!(mask("import inkwell, postgres"), "import inkwell, postgres");
    assert_eq!(mask("DB_PASS=inkwell"), "DB_PASS=[redacted:DB_PASS]");
}

#[test]
fn tokens_are_known_by_their_shape() {
    let tokens = [
        "ghp_",
        "sk-",
        "sk-ant-api03-",
        "xoxb-1-",
        "npm_",
        "Authorization: Bearer ",
        "?access_token=",
        "https://me:",
    ];
    for text in tokens.map(|prefix| token(prefix) + "@host") {
        assert!(!mask(&text).contains(&token("")[..12]), "{text}");
    }
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n2\t{0}{0}\n3\t{0}\n4\t-----END PRIVATE KEY-----\n{0}",
        token("")
    );
    assert_eq!((mask(&key).matches(&token("")).count(), mask(&key).lines().count()), (1, 5));
    let code = "task-list-for-the-next-release sk-learn npm_config_registry token=generate_token() git@host:a.git \
        https://user:${PASSWORD}@host postgres://postgres:postgres@db ssh://git@host Bearer authentication";
    assert_eq!(mask(code), code);
    let once = mask(&format!("https://{}@host", token(""))).into_owned();
    assert_eq!(mask(&once), once);
}

#[test]
fn a_stream_masks_a_secret_wherever_it_is_split() {
    let value = String::from_iter(token("-tilps").chars().rev());
    learn_file(".env", &format!("SPLIT_KEY={value}"), FileKind::Secrets);
    assert!(!mask(&value[10..26]).contains(&value[10..26]));
    let (line, mut stream) = (format!("é {value} and more\n"), MaskedStream::default());
    let mut masked: Vec<u8> =
        line.repeat(9000).as_bytes().chunks(4099).flat_map(|it| stream.push(it)).collect();
    masked.extend(stream.flush());
    assert!(masked == "é [redacted:SPLIT_KEY] and more\n".repeat(9000).as_bytes());
}

#[test]
fn a_mask_gets_its_value_back_only_from_the_edited_file() {
    let file = format!("a = '{}'\nb = '{}'\n", token("ghp_"), token("ghs_"));
    let edited = mask(&file).replace(" = ", " := ");
    assert_eq!(restore(&edited, std::slice::from_ref(&file)).unwrap(), file.replace(" = ", " := "));
    assert!(restore(&edited, &[]).is_err());
    assert_eq!(
        restore("[redacted] [redacted:by a lawyer]", &[]).unwrap(),
        "[redacted] [redacted:by a lawyer]"
    );
}
