//! `landfall explain`: what became of one file, and why.

use std::sync::Arc;

use landfall_base::error::{Error, Result};
use landfall_engine::stream::{Explanation, Fate, Stream};
use serde_json::json;

use super::args::TableOrStream;
use super::files::file_json;
use super::print;
use super::streams::Streams;
use super::{Exit, Session};

/// What one stream says of the file.
struct Answer {
    stream: Arc<Stream>,
    path: String,
    explanation: Explanation,
}

impl Session {
    pub(super) async fn explain(
        &self,
        mut target: TableOrStream,
        path: Option<String>,
    ) -> Result<Exit> {
        let Some(given) = target.own_argument(path) else {
            return Err(Error::Usage(
                "`explain` needs a table or --stream, and then a file's path".into(),
            ));
        };
        let streams = self.streams_of(&target).await?;
        streams.check_has_streams()?;

        let mut answers = ask_each(&streams, &given).await?;
        // Where a table has several sources, those that never had the file have nothing to add.
        let knows_it =
            |answer: &Answer| !matches!(answer.explanation.fate, Fate::Outside | Fate::NotThere);
        if answers.iter().any(knows_it) {
            answers.retain(knows_it);
        }
        for answer in &answers {
            self.print_answer(answer)?;
        }
        Ok(Exit::Done)
    }

    fn print_answer(&self, answer: &Answer) -> Result<()> {
        let (stream, path) = (answer.stream.name(), &answer.path);
        let explanation = &answer.explanation;
        if self.json {
            return print::json(&json!({
                "stream": stream,
                "path": path,
                "fate": explanation.fate,
                "reason": explanation.reason,
                "option": explanation.option,
                "near": explanation.near,
                "record": explanation.record.as_ref().map(|record| file_json(path, record)),
            }));
        }
        let fate = explanation.fate.to_string().replace('_', " ");
        print::line(format!("{stream}: {path}"));
        print::line(format!("  {fate}: {}", explanation.reason));
        Ok(())
    }
}

async fn ask_each(streams: &Streams, given: &str) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for stream in streams.as_configured() {
        let path = stream.explainer().locate(given).await?;
        let mut all_folders = streams.chosen_folders.iter();
        let (stream, explanation) = match all_folders.find(|it| Arc::ptr_eq(&it.whole, &stream)) {
            Some(folders) => folders.explain(&path).await?,
            None => (stream.clone(), stream.explainer().explain(&path).await?),
        };
        answers.push(Answer {
            stream,
            path,
            explanation,
        });
    }
    Ok(answers)
}
