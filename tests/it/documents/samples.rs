//! Small documents, made here.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{Format, Workbook};

/// A page of notes, a table under titles with a header of two levels, a second table and a hidden one.
pub fn workbook_as_people_save_it() -> Vec<u8> {
    let mut book = Workbook::new();
    let plain = Format::new();
    let format = |code: &str| Format::new().set_num_format(code);
    let mut write = || -> Result<_, rust_xlsxwriter::XlsxError> {
        book.add_worksheet()
            .set_name("说明")?
            .write(0, 0, "每月更新")?;
        let sheet = book.add_worksheet().set_name("工单")?;
        sheet.merge_range(0, 0, 0, 5, "部门", &plain)?;
        for (column, name) in (0..).zip(["编号", "部门", "内容", "日期"]) {
            sheet.merge_range(2, column, 3, column, name, &plain)?;
        }
        sheet
            .merge_range(2, 4, 2, 5, "金额", &plain)?
            .write_row(3, 4, ["含税", "税率"])?;
        for (row, text) in [(4, "退款"), (5, "登录")] {
            sheet
                .write_with_format(row, 0, row - 3, &format("000"))?
                .write(row, 2, text)?;
            sheet.write_with_format(row, 3, 46_020 + row, &format("yyyy\"年\"m\"月\"d\"日\""))?;
            sheet.write_with_format(row, 5, 0.13, &format("0%"))?;
        }
        sheet.merge_range(4, 1, 5, 1, "华东", &plain)?;
        sheet
            .merge_range(4, 4, 5, 4, "", &plain)?
            .write(4, 4, 0.1 + 0.2)?;
        sheet.merge_range(7, 0, 7, 5, "注：截至三月", &plain)?;
        book.add_worksheet()
            .set_name("二月")?
            .write_column(0, 1, ["内容", "发票"])?;
        let hidden = book.add_worksheet().set_name("旧")?.set_hidden(true);
        hidden.write_column(0, 0, ["内容", "旧的"])?;
        book.save_to_buffer()
    };
    write().unwrap()
}

pub fn zip_of(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn word(body: &str) -> Vec<u8> {
    let space = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
    let level = r#"<w:lvl w:ilvl="0"><w:start w:val="10"/><w:numFmt w:val="chineseCounting"/><w:lvlText w:val="第%1条"/></w:lvl>"#;
    let lists = format!(
        r#"<w:numbering {space}><w:abstractNum w:abstractNumId="0">{level}</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>"#
    );
    let body = format!("<w:document {space}><w:body>{body}</w:body></w:document>");
    zip_of(&[("word/document.xml", &body), ("word/numbering.xml", &lists)])
}

/// Each page is its drawing commands. `/L` is a Latin font, and `/C` a Chinese one that takes GBK and is not embedded.
pub fn pdf(pages: &[&str], trailer: &str) -> Vec<u8> {
    let chinese = "/Subtype/Type0/BaseFont/STSong-Light/Encoding/GBK-EUC-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType0\
        /BaseFont/STSong-Light/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>/FontDescriptor<</FontName/STSong-Light/Flags 6>>>>]";
    let fonts =
        format!("/L<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>/C<</Type/Font{chinese}>>");
    let kids = String::from_iter((0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)));
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len()),
    ];
    for page in pages {
        let contents = objects.len() + 2;
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {contents} 0 R/Resources<</Font<<{fonts}>>>>>>"
        ));
        objects.push(format!(
            "<</Length {}>>\nstream\n{page}\nendstream",
            page.len()
        ));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = String::new();
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let size = objects.len() + 1;
    let start = file.len();
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{table}trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{start}\n%%EOF\n").into_bytes()
}
