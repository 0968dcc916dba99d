//! Decides which suspects are worth their bytes. The others are only named, and the model can ask for them.

use crate::excerpt::{Margins, Piece, Sheet};
use crate::outline::Kind;

/// The chance that a suspect holds the fault falls by a factor of e with each such step down from the best score.
const SCORE_STEP: f32 = 1.0 / 6.0;
/// The least chance of holding the fault for which a kilobyte of code is shown.
const LEAST_CHANCE_PER_KB: f32 = 0.038;
/// What one more definition costs a reader beyond its bytes, so that none is shown just for being short.
const DISTRACTION: usize = 300;
/// The first few suspects are shown however long they are, if they score nearly as high as the best.
const LEADERS: usize = 3;
const LEADING_SCORE: f32 = 0.8;
/// A long function among the first few that is not worth showing whole still gets its most suspect lines shown.
const RUNNERS_UP: usize = 7;
const SLICE_BYTES: usize = 1600;
/// Where the fault is more likely than this to be in none of those, the most suspect lines of all fill the request.
const MOST_CHANCE_UNSHOWN: f32 = 0.53;
/// A table or type that is longer is cut down to the entries that matter.
const LONGEST_DATA: usize = 1200;
/// For the constants and tables that the shown code reads, and again for the top of the likeliest file.
const EXTRA_BYTES: usize = 800;

/// `pieces` come likeliest first. `top` is the part of the likeliest file that is shown in any case.
pub(super) fn suspects(pieces: &[Piece], top: Option<&Piece>, room: usize) -> Sheet {
    let odds = |piece: &Piece| ((piece.score - 1.0) / SCORE_STEP).exp();
    let total: f32 = pieces.iter().map(odds).sum();
    let most_bytes = |piece: &Piece| if piece.item.kind == Kind::Function { room / 3 * 2 } else { LONGEST_DATA };
    let worth = |(place, piece): (usize, &Piece)| match place < LEADERS && piece.score >= LEADING_SCORE {
        true => f32::MAX,
        false => odds(piece) / total / ((piece.bytes().min(most_bytes(piece)) + DISTRACTION) as f32 / 1000.0),
    };
    let worths = pieces.iter().enumerate().map(worth).zip(pieces);
    let mut chosen: Vec<_> = worths.filter(|(worth, _)| *worth >= LEAST_CHANCE_PER_KB).collect();
    chosen.sort_by(|left, right| right.0.total_cmp(&left.0));

    let mut sheet = Sheet::default();
    let for_code = room.saturating_sub(EXTRA_BYTES.min(room / 10));
    for (_, piece) in chosen {
        let limit = for_code.min(sheet.bytes + most_bytes(piece));
        // These are cut only if they could never be shown whole.
        if !sheet.add_whole(piece, limit) && piece.bytes() > most_bytes(piece) {
            sheet.fill(std::slice::from_ref(piece), limit, Margins::With);
        }
    }
    let is_long = |piece: &&Piece| piece.item.kind == Kind::Function && piece.bytes() > 2 * SLICE_BYTES;
    for piece in pieces.iter().take(RUNNERS_UP).filter(is_long) {
        if !sheet.shows(piece) {
            sheet.fill(std::slice::from_ref(piece), for_code.min(sheet.bytes + SLICE_BYTES), Margins::With);
        }
    }
    if pieces.iter().filter(|piece| !sheet.shows(piece)).map(odds).sum::<f32>() / total > MOST_CHANCE_UNSHOWN {
        sheet.fill(pieces, for_code, Margins::With);
    }
    if let Some(top) = top.filter(|top| !sheet.add_whole(top, room.min(sheet.bytes + 3 * EXTRA_BYTES))) {
        sheet.fill(std::slice::from_ref(top), room.min(sheet.bytes + EXTRA_BYTES), Margins::Without);
    }
    let read = sheet.names();
    let data = pieces.iter().filter(|piece| piece.item.kind == Kind::Data && read.contains(&piece.item.name));
    sheet.fill(&Vec::from_iter(data.cloned()), room.min(sheet.bytes + EXTRA_BYTES), Margins::Without);
    sheet
}
